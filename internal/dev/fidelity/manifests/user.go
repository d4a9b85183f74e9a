package manifests

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"

	"github.com/csisim/csisim/internal/dev/fidelity/plane"
	"github.com/csisim/csisim/internal/fit"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/sim/trace"
)

// jobLifetime is how long the simulator lets a Job's pod run.
const jobLifetime = 10 * time.Second

var (
	// unwipedKinds are stored, and Wipe does not remove them all.
	unwipedKinds = []string{"ServiceAccount", "PriorityClass", "RuntimeClass", "ConfigMap"}
	// storedKinds bear on pods and volumes. An object of any other kind is sent as a dry run, so that the server can
	// refuse it, but never calls a webhook that it names.
	storedKinds = append([]string{
		"Namespace", "Secret", "ResourceQuota", "LimitRange", "Pod", "ReplicationController", "ReplicaSet", "Deployment",
		"StatefulSet", "DaemonSet", "Job", "CronJob", "PersistentVolume", "PersistentVolumeClaim", "StorageClass", "CSIDriver",
		"VolumeAttributesClass", "VolumeSnapshot", "VolumeSnapshotClass", "VolumeSnapshotContent",
	}, unwipedKinds...)
)

// user applies manifests to the real cluster.
type user struct {
	*plane.Plane
	client dynamic.Interface
	mapper meta.RESTMapper
	// out gets the text of each refusal.
	out io.Writer
	// refusals are as in state.
	refusals map[trace.Ref]string
	// removals delete the objects of unwipedKinds.
	removals []func() error
}

func newUser(real *plane.Plane, out io.Writer) (*user, error) {
	groups, err := restmapper.GetAPIGroupResources(real.Client.Discovery())
	if err != nil {
		return nil, err
	}
	client, err := dynamic.NewForConfig(real.Config)
	return &user{Plane: real, client: client, out: out, mapper: restmapper.NewDiscoveryRESTMapper(groups), refusals: map[trace.Ref]string{}}, err
}

// register creates the CSIDrivers that the simulator had, except those that are in the plan.
func (u *user) register(drivers []storagev1.CSIDriver, plan fit.Plan) error {
	for _, d := range drivers {
		if slices.ContainsFunc(plan.Objects(), func(object manifest.Object) bool {
			own, ok := object.Object.(*storagev1.CSIDriver)
			return ok && own.Name == d.Name
		}) {
			continue
		}
		object := &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: d.Name}, Spec: d.Spec}
		if _, err := u.Client.StorageV1().CSIDrivers().Create(u.Context(), object, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// createNamespaces makes those that the objects are in, as the simulator does.
func (u *user) createNamespaces(plan fit.Plan) error {
	for _, object := range plan.Objects() {
		name := object.Object.(metav1.Object).GetNamespace()
		if name == "" {
			continue
		}
		_, err := u.Client.CoreV1().Namespaces().Create(u.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}},
			metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.IsInvalid(err) {
			return err
		}
	}
	return nil
}

// apply stops where the simulator would. It leaves out custom resources.
func (u *user) apply(objects []manifest.Object) error {
	for _, object := range objects {
		if (state{refusals: u.refusals}).abandoned() {
			break
		}
		kind := object.GetObjectKind().GroupVersionKind()
		mapping, err := u.mapper.RESTMapping(kind.GroupKind(), kind.Version)
		if _, custom := object.Object.(*unstructured.Unstructured); custom && meta.IsNoMatchError(err) {
			continue
		}
		var content unstructured.Unstructured
		if err := content.UnmarshalJSON(object.JSON); err != nil {
			return fmt.Errorf("%s:%d: %w", object.File, object.Line, err)
		}
		ref := refOf(traceName(kind.Kind), content.GetNamespace(), content.GetName())
		if err != nil {
			u.refusals[ref] = err.Error()
			continue
		}
		ref.Namespace = ""
		if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
			ref.Namespace = cmp.Or(content.GetNamespace(), metav1.NamespaceDefault)
		}
		if err := adaptContainers(&content); err != nil {
			return err
		}
		err = u.send(u.client.Resource(mapping.Resource).Namespace(ref.Namespace), &content)
		if status := apierrors.APIStatus(nil); errors.As(err, &status) {
			u.refusals[ref] = string(status.Status().Reason)
			_, _ = fmt.Fprintf(u.out, "%s:%d: %v\n", object.File, object.Line, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (u *user) send(client dynamic.ResourceInterface, object *unstructured.Unstructured) error {
	var dryRun []string
	if !slices.Contains(storedKinds, object.GetKind()) {
		dryRun = []string{metav1.DryRunAll}
	}
	created, err := client.Create(u.Context(), object, metav1.CreateOptions{DryRun: dryRun})
	if err == nil && slices.Contains(unwipedKinds, object.GetKind()) {
		u.removals = append(u.removals, func() error { return client.Delete(u.Context(), created.GetName(), metav1.DeleteOptions{}) })
	}
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	patch, err := object.MarshalJSON()
	if err == nil {
		_, err = client.Patch(u.Context(), object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRun})
	}
	return err
}

func (u *user) removeUnwiped() (err error) {
	for _, remove := range u.removals {
		err = errors.Join(err, remove())
	}
	return err
}

// adaptContainers makes init containers and the containers of Jobs exit, since the kubelet runs no programs. It also
// removes lifecycle hooks, for which the kubelet would open connections.
func adaptContainers(object *unstructured.Unstructured) error {
	path := []string{"spec", "template", "spec"}
	if object.GetKind() == "Pod" {
		path = []string{"spec"}
	}
	found, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...) // Most kinds have no pods.
	fields, ok := found.(map[string]any)
	if !ok {
		return nil
	}
	var spec corev1.PodSpec
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec); err != nil {
		return err
	}
	for i := range spec.InitContainers {
		container := &spec.InitContainers[i]
		container.Lifecycle = nil
		if isSidecar := container.RestartPolicy != nil; !isSidecar {
			container.Env = append(container.Env, plane.ExitAfter(0))
		}
	}
	for i := range spec.Containers {
		container := &spec.Containers[i]
		container.Lifecycle = nil
		if object.GetKind() == "Job" {
			container.Env = append(container.Env, plane.ExitAfter(jobLifetime))
		}
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&spec)
	if err != nil {
		return err
	}
	return unstructured.SetNestedMap(object.Object, fields, path...)
}
