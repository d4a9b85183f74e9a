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
	// A driver may give a volume and a snapshot the same id.
	volumes, snapshots *idTable
	secrets            []string
}

type idTable struct {
	// stem starts every alias.
	noun, stem string
	// ids has the driver's id for each alias, and aliases the reverse.
	ids, aliases map[string]string
	// foreign holds the ids that were there before the run.
	foreign []string
}

func newIDTable(noun, stem string) *idTable {
	return &idTable{noun: noun, stem: stem, ids: map[string]string{}, aliases: map[string]string{}}
}

const (
	pvNameParameter      = "csi.storage.k8s.io/pv/name"
	contentNameParameter = "csi.storage.k8s.io/volumesnapshotcontent/name"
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
	case *csi.CreateSnapshotRequest:
		if content := request.Parameters[contentNameParameter]; content != "" {
			request.Parameters[contentNameParameter] = n.prefix + content
		}
		request.Name = n.prefix + request.Name
	case *csi.DeleteSnapshotRequest:
		if n.snapshots.ids[request.SnapshotId] == "" {
			return nil, status.Errorf(codes.FailedPrecondition, "csisim deletes only snapshots that this run made, and %q is not one", request.SnapshotId)
		}
	case *csi.DeleteVolumeRequest:
		if n.volumes.ids[request.VolumeId] == "" {
			return nil, status.Errorf(codes.FailedPrecondition, "csisim deletes only volumes that this run made, and %q is not one", request.VolumeId)
		}
	case *csi.NodePublishVolumeRequest:
		if inlineID.MatchString(request.VolumeId) && request.VolumeContext["csi.storage.k8s.io/ephemeral"] != "false" {
			n.volumes.pair(request.VolumeId, fmt.Sprintf("csi-%x", sha256.Sum256([]byte(n.prefix+request.VolumeId))))
		}
	}
	if request, ok := request.(interface{ GetSecrets() map[string]string }); ok {
		for _, secret := range request.GetSecrets() {
			if !slices.Contains(n.secrets, secret) {
				n.secrets = append(n.secrets, secret)
			}
		}
	}
	n.mapIDs(request.ProtoReflect(), func(t *idTable, alias string) string {
		if t.ids[alias] == "" && !slices.Contains(t.foreign, alias) {
			t.foreign = append(t.foreign, alias)
		}
		return cmp.Or(t.ids[alias], alias)
	})
	return request, nil
}

func (n *names) incoming(response proto.Message, err error) (proto.Message, error) {
	if err == nil {
		n.mapIDs(response.ProtoReflect(), func(t *idTable, id string) string { return cmp.Or(t.aliases[id], id) })
		return response, nil
	}
	answer := status.Convert(err).Proto()
	answer.Message = n.withoutSecrets(answer.Message)
	// A snapshot's id often has its volume's in it.
	for _, t := range []*idTable{n.snapshots, n.volumes} {
		for id, alias := range t.aliases {
			if len(id) >= shortestReplaced {
				answer.Message = strings.ReplaceAll(answer.Message, id, alias)
			}
		}
	}
	answer.Message = strings.ReplaceAll(answer.Message, n.prefix, "")
	return nil, status.ErrorProto(answer)
}

// adopt gives a new volume or snapshot an alias that depends on its name alone. A driver that makes a
// second one of one name gets a second alias, so that the checks see it.
func (t *idTable) adopt(id, name string) {
	if t.aliases[id] != "" {
		return
	}
	sum := sha256.Sum256([]byte(name))
	alias := fmt.Sprintf("%s-%x", t.stem, sum[:3])
	for number := 2; t.ids[alias] != "" || slices.Contains(t.foreign, alias); number++ {
		alias = fmt.Sprintf("%s-%x-%d", t.stem, sum[:3], number)
	}
	t.pair(alias, id)
}

func (t *idTable) pair(alias, id string) { t.ids[alias], t.aliases[id] = id, alias }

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

// mapIDs changes every id of a volume or snapshot in a message.
func (n *names) mapIDs(message protoreflect.Message, change func(*idTable, string) string) {
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case strings.HasSuffix(string(field.Name()), "volume_id"):
			message.Set(field, protoreflect.ValueOfString(change(n.volumes, value.String())))
		case field.Name() == "snapshot_id":
			message.Set(field, protoreflect.ValueOfString(change(n.snapshots, value.String())))
		case field.Message() == nil || field.IsMap():
		case field.IsList():
			for i := range value.List().Len() {
				n.mapIDs(value.List().Get(i).Message(), change)
			}
		default:
			n.mapIDs(value.Message(), change)
		}
		return true
	})
}
