package remote

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// names translates between the world, where every run has the same names and ids, and the driver,
// where none may. Ids need it because Kubernetes hashes them into the names of VolumeAttachments,
// which decide the order of steps and appear in saved scripts.
type names struct {
	prefix string
	// ids has the driver's id for each alias, and aliases the reverse.
	ids, aliases map[string]string
	// foreign holds the ids of volumes that were there before the run.
	foreign []string
	secrets []string
}

const (
	pvNameParameter = "csi.storage.k8s.io/pv/name"
	// Shorter ids and secrets would be found in texts that do not mean them.
	shortestReplaced = 6
)

// inlineID matches the id that a kubelet makes up for an inline volume.
var inlineID = regexp.MustCompile(`^csi-[0-9a-f]{64}$`)

func (n *names) outgoing(request proto.Message) (proto.Message, error) {
	request = proto.Clone(request)
	switch request := request.(type) {
	case *csi.CreateVolumeRequest:
		// Some drivers name the volume by this parameter.
		if request.Parameters[pvNameParameter] == request.Name {
			request.Parameters[pvNameParameter] = n.prefix + request.Name
		}
		request.Name = n.prefix + request.Name
	case *csi.DeleteVolumeRequest:
		if n.ids[request.VolumeId] == "" {
			return nil, status.Errorf(codes.FailedPrecondition, "csisim deletes only volumes that this run made, and %q is not one", request.VolumeId)
		}
	case *csi.NodePublishVolumeRequest:
		if inlineID.MatchString(request.VolumeId) && request.VolumeContext["csi.storage.k8s.io/ephemeral"] != "false" {
			n.pair(request.VolumeId, fmt.Sprintf("csi-%x", sha256.Sum256([]byte(n.prefix+request.VolumeId))))
		}
	}
	if request, ok := request.(interface{ GetSecrets() map[string]string }); ok {
		for _, secret := range request.GetSecrets() {
			if !slices.Contains(n.secrets, secret) {
				n.secrets = append(n.secrets, secret)
			}
		}
	}
	mapIDs(request.ProtoReflect(), func(alias string) string {
		if n.ids[alias] == "" && !slices.Contains(n.foreign, alias) {
			n.foreign = append(n.foreign, alias)
		}
		return cmp.Or(n.ids[alias], alias)
	})
	return request, nil
}

func (n *names) incoming(response proto.Message, err error) (proto.Message, error) {
	if err == nil {
		mapIDs(response.ProtoReflect(), func(id string) string { return cmp.Or(n.aliases[id], id) })
		return response, nil
	}
	answer := status.Convert(err).Proto()
	answer.Message = n.withoutSecrets(answer.Message)
	for id, alias := range n.aliases {
		if len(id) >= shortestReplaced {
			answer.Message = strings.ReplaceAll(answer.Message, id, alias)
		}
	}
	answer.Message = strings.ReplaceAll(answer.Message, n.prefix, "")
	return nil, status.ErrorProto(answer)
}

// adopt gives a new volume an alias that depends on its name alone. A driver that makes a second
// volume of one name gets a second alias, so that the checks see it.
func (n *names) adopt(id, name string) {
	if n.aliases[id] != "" {
		return
	}
	sum := sha256.Sum256([]byte(strings.TrimPrefix(name, n.prefix)))
	alias := fmt.Sprintf("vol-%x", sum[:3])
	for number := 2; n.ids[alias] != "" || slices.Contains(n.foreign, alias); number++ {
		alias = fmt.Sprintf("vol-%x-%d", sum[:3], number)
	}
	n.pair(alias, id)
}

func (n *names) pair(alias, id string) { n.ids[alias], n.aliases[id] = id, alias }

func (n *names) withoutSecrets(text string) string {
	for _, secret := range slices.SortedFunc(slices.Values(n.secrets), func(a, b string) int { return len(b) - len(a) }) {
		if trimmed := strings.TrimSpace(secret); len(trimmed) >= shortestReplaced {
			quoted := strconv.Quote(trimmed)
			for _, form := range []string{trimmed, quoted[1 : len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(secret))} {
				text = strings.ReplaceAll(text, form, "***stripped***")
			}
		}
	}
	return text
}

// mapIDs changes every volume id in a message.
func mapIDs(message protoreflect.Message, change func(string) string) {
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case strings.HasSuffix(string(field.Name()), "volume_id"):
			message.Set(field, protoreflect.ValueOfString(change(value.String())))
		case field.Message() == nil || field.IsMap():
		case field.IsList():
			for i := range value.List().Len() {
				mapIDs(value.List().Get(i).Message(), change)
			}
		default:
			mapIDs(value.Message(), change)
		}
		return true
	})
}
