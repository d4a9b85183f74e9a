package scenarios

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim/apiserver"
	"github.com/csisim/csisim/sim/trace"
)

// Whatever is done to the cluster from outside goes through act, which gives it its turn in an
// explored run, and writes it down as the command that a saved failure will repeat.

func (c *Cluster) act(name string, do func() record.Command) {
	if c.acting {
		do()
		return
	}
	byUser := c.follower == nil || c.follower.Running()
	if c.follower.Running() && c.started {
		c.yield(func() { c.follower.Turn(name) })
	} else if !byUser && c.overlaid && c.leftToScenario(name) {
		return
	}
	deed := record.Action{From: len(c.world.Trace()), Early: !c.started, ByUser: byUser}
	c.acting = true
	defer func() { c.acting = false }()
	deed.Command = do()
	deed.To = len(c.world.Trace())
	c.record.Actions = append(c.record.Actions, deed)
	if !byUser {
		c.noteOutage(deed.Words)
	}
}

// actAs is act for something that is known by its command.
func (c *Cluster) actAs(words []string, do func()) {
	// The name leaves out a fault's message, which a saved failure has without its credentials.
	name, _, _ := strings.Cut(strings.Join(words, " "), " --message")
	c.act(name, func() record.Command {
		do()
		return record.Command{Words: words}
	})
}

// userTransport makes the writes of Cluster.Client actions.
type userTransport struct {
	apiserver.Transport
	cluster *Cluster
}

func (t userTransport) Do(ctx context.Context, request apiserver.Request) apiserver.Response {
	if request.Verb == apiserver.Get || request.Verb == apiserver.List {
		t.cluster.noteLook()
		return t.Transport.Do(ctx, request)
	}
	return t.cluster.send(request)
}

func (c *Cluster) send(request apiserver.Request) (response apiserver.Response) {
	resource, served := c.world.Server().ResourceFor(request.Resource)
	if !served {
		return c.world.Do(request)
	}
	ref := trace.Ref{Kind: resource.Short, Namespace: request.Namespace, Name: request.Name}
	// A refusal may quote the request, whose credentials the store then never sees.
	c.world.Credentials().Object(request.Object)
	c.world.Credentials().Patch(ref, request.Patch)
	if c.acting {
		return c.world.Do(request)
	}
	if object, ok := request.Object.(metav1.Object); ok {
		ref.Name = cmp.Or(ref.Name, object.GetName(), object.GetGenerateName())
	}
	c.act(record.WritePrefix+ref.String(), func() record.Command {
		response = c.world.Do(request)
		return commandFor(resource, ref, request, response)
	})
	return response
}

var patchTypes = map[string]types.PatchType{"strategic": types.StrategicMergePatchType, "merge": types.MergePatchType, "json": types.JSONPatchType}

// commandFor gives the command that does what a request did.
func commandFor(resource *apiserver.Resource, ref trace.Ref, request apiserver.Request, response apiserver.Response) record.Command {
	switch {
	case request.DryRun:
	case request.Verb == apiserver.Delete || request.Subresource == "eviction":
		return record.Command{Words: append([]string{"delete", ref.String()}, deleteFlags(request.DeleteOptions)...)}
	case request.Verb == apiserver.DeleteCollection:
		return record.Command{Words: []string{"delete", ref.Kind, "--all", "--namespace=" + ref.Namespace}}
	case request.Verb == apiserver.Create && request.Subresource == "":
		object := request.Object.DeepCopyObject()
		object.GetObjectKind().SetGroupVersionKind(resource.GroupVersion().WithKind(resource.Kind))
		object.(metav1.Object).SetNamespace(ref.Namespace)
		return applyCommand(ref, encode(object))
	}
	kind, patch := "merge", []byte("{}")
	if len(response.Changes) > 0 && response.Changes[0].After != nil {
		before, after := response.Changes[0].Before, response.Changes[0].After.DeepCopyObject()
		if before == nil {
			return applyCommand(ref, encode(after))
		}
		after.(metav1.Object).SetResourceVersion(before.(metav1.Object).GetResourceVersion())
		patch, _ = jsonmergepatch.CreateThreeWayJSONMergePatch(encode(before), encode(after), encode(before))
	}
	subresource := strings.TrimSuffix(request.Subresource, "scale")
	for name, patchType := range patchTypes {
		if request.PatchType == patchType && !request.DryRun {
			kind, patch, subresource = name, request.Patch, request.Subresource
		}
	}
	words := []string{"patch", ref.String(), "--type", kind, "-p", string(patch)}
	if subresource != "" {
		words = append(words, "--subresource", subresource)
	}
	return record.Command{Words: words}
}

func encode(object runtime.Object) []byte {
	data, _ := json.Marshal(object) // API objects always encode.
	return data
}

func deleteFlags(options metav1.DeleteOptions) (flags []string) {
	if grace := options.GracePeriodSeconds; grace != nil && *grace == 0 {
		flags = append(flags, "--force")
	} else if grace != nil {
		flags = append(flags, "--grace-period", strconv.FormatInt(*grace, 10))
	}
	if policy := options.PropagationPolicy; policy != nil && *policy != metav1.DeletePropagationBackground {
		flags = append(flags, "--cascade", strings.ToLower(string(*policy)))
	}
	return flags
}

// applyCommand names the object where a script names a file.
func applyCommand(ref trace.Ref, manifest []byte) record.Command {
	return record.Command{Words: []string{"apply", ref.String()}, Manifests: [][]byte{manifest}}
}
