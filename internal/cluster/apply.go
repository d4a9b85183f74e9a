package cluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/csisim/csisim/internal/fit"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim/apiserver"
	"github.com/csisim/csisim/sim/trace"
)

// ApplyFile creates or updates the objects of a manifest file or folder, as kubectl apply does.
// A dump from kubectl get that comes before the cluster has started is loaded as it is, status and all.
func (c *Cluster) ApplyFile(path string) {
	objects, err := manifest.LoadCached(path)
	c.Must(err)
	c.ApplyObjects(objects)
}

// Apply is ApplyFile for YAML or JSON text.
func (c *Cluster) Apply(manifests string) {
	objects, err := manifest.ParseCached([]byte(manifests), manifest.Source{File: "manifest"})
	c.Must(err)
	c.ApplyObjects(objects)
}

// locate gives the request that addresses a manifest's object, without a verb.
func (c *Cluster) locate(object manifest.Object) (*apiserver.Resource, apiserver.Request) {
	kind := object.GetObjectKind().GroupVersionKind()
	resource, ok := c.API().Server().ResourceForKind(kind)
	if !ok {
		c.rejectAt(fmt.Sprintf("%s:%d", object.File, object.Line), "%s of %s is not simulated. If it is a custom resource, apply its CRD first",
			kind.Kind, kind.GroupVersion())
	}
	meta := object.Object.(metav1.Object)
	request := apiserver.Request{Resource: resource.GroupVersionResource, Name: meta.GetName()}
	if resource.Custom {
		// As with kubectl. The manifest's reader has done this for the kinds that it knows.
		request.FieldValidation = metav1.FieldValidationStrict
	}
	if resource.Namespaced {
		request.Namespace = cmp.Or(meta.GetNamespace(), metav1.NamespaceDefault)
	}
	return resource, request
}

// ApplyFitted is ApplyFile for a cluster that is first fitted to the manifests.
func (c *Cluster) ApplyFitted(paths ...string) {
	objects, err := manifest.LoadCached(paths...)
	c.Must(err)
	c.ApplyManifests(objects, fit.Options{})
	c.SayAssumptions()
}

// SayAssumptions adds to the story what the cluster has been fitted with.
func (c *Cluster) SayAssumptions() {
	if len(c.assumptions) > 0 {
		c.Say("Assumed: " + strings.Join(c.assumptions, "; ") + ".")
	}
}

func (c *Cluster) ApplyObjects(objects []manifest.Object) {
	c.applyObjects(c.applyInstallation(objects), func(place string, err error) { c.rejectAt(place, "%w", err) })
}

// applyObjects leaves it to the caller what it means if admission refuses an object that is valid.
func (c *Cluster) applyObjects(objects []manifest.Object, forbidden func(place string, err error)) {
	c.NoteCredentials(objects)
	for _, object := range c.host.Fit(c.loadDump(c.withoutDefinitions(objects))) {
		object = object.AsNew()
		c.Must(cmp.Or(object.Unknown, object.Outdated))
		resource, request := c.locate(object)
		ref := trace.Ref{Kind: resource.Short, Namespace: request.Namespace, Name: request.Name}
		named := ref
		named.Name = cmp.Or(ref.Name, object.Object.(metav1.Object).GetGenerateName())
		object = c.withCredentials(object, named)
		c.act(record.WritePrefix+named.String(), func() record.Command {
			c.removeDefaultOf(object.Object)
			var err error
			if current := c.World.Server().Object(resource, ref.Namespace, ref.Name); current == nil {
				request.Verb, request.Name, request.Object = apiserver.Create, "", object.DeepCopyObject()
				request.Object.(metav1.Object).SetResourceVersion("") // As kubectl does.
			} else {
				request.Verb = apiserver.Patch
				request.PatchType, request.Patch, err = threeWayPatch(c.applied[ref], object.JSON, current)
			}
			if err == nil {
				err = c.write(request)
			}
			if err != nil {
				place := fmt.Sprintf("%s:%d", object.File, object.LineOf(refusedField(err)))
				if !apierrors.IsForbidden(err) {
					c.rejectAt(place, "%w", err)
				}
				forbidden(place, err)
			}
			c.applied[ref] = object.JSON
			return applyCommand(named, object.JSON)
		})
	}
}

// threeWayPatch sets what the manifest says, and removes what only its last version said.
func threeWayPatch(last, wanted []byte, current runtime.Object) (types.PatchType, []byte, error) {
	stored, err := json.Marshal(current)
	if err != nil {
		return "", nil, err
	}
	if _, untyped := current.(*unstructured.Unstructured); untyped || isSnapshotKind(current) {
		patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(last, wanted, stored)
		return types.MergePatchType, patch, err
	}
	schema, err := strategicpatch.NewPatchMetaFromStruct(current)
	if err != nil {
		return "", nil, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(last, wanted, stored, schema, true)
	return types.StrategicMergePatchType, patch, err
}

func refusedField(err error) string {
	var refusal apierrors.APIStatus
	if errors.As(err, &refusal) && refusal.Status().Details != nil && len(refusal.Status().Details.Causes) > 0 {
		return refusal.Status().Details.Causes[0].Field
	}
	return ""
}

// DeleteFile deletes the objects of a manifest file or folder that still exist.
func (c *Cluster) DeleteFile(path string) {
	objects, err := manifest.LoadCached(path)
	c.Must(err)
	c.DeleteObjects(objects, BackgroundDeletion)
}

// BackgroundDeletion is what kubectl asks for. Without a policy, a Job would leave its pods behind.
var BackgroundDeletion = metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}

func (c *Cluster) DeleteObjects(objects []manifest.Object, options metav1.DeleteOptions) {
	if installation := c.readInstallation(objects); installation.Found() {
		c.NoteUnsimulated("the deletion of a driver's own workloads: its processes keep running")
		objects = installation.Rest
	}
	for _, object := range objects {
		_, request := c.locate(object)
		request.Verb, request.DeleteOptions = apiserver.Delete, options
		if err := c.write(request); !apierrors.IsNotFound(err) {
			c.Must(err)
		}
	}
}
