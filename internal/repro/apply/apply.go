// Package apply makes the commands with which a script creates the objects that a log is about.
package apply

import (
	"encoding/json"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/csisim/csisim/internal/builtin"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/record"
)

// Object returns the command that creates an object of a built-in kind. It leaves out the empty status that the Go types
// always have.
func Object(object runtime.Object) record.Command {
	// A built-in kind is in the scheme, and always converts and encodes.
	kinds, _, _ := builtin.Scheme.ObjectKinds(object)
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	fields["apiVersion"], fields["kind"] = kinds[0].ToAPIVersionAndKind()
	delete(fields, "status")
	text, _ := json.Marshal(fields)
	name := names.KindNamed(kinds[0].Kind).InTrace() + "/" + object.(metav1.Object).GetName()
	return record.Command{Words: []string{"apply", name}, Manifests: [][]byte{text}}
}

// Namespace returns the command that creates a namespace.
func Namespace(name string) record.Command {
	return Object(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
}

// Snapshot returns the command that creates a VolumeSnapshot of a claim. Its class may be empty.
func Snapshot(meta metav1.ObjectMeta, claim, class string) record.Command {
	snapshot := &snapshotv1.VolumeSnapshot{ObjectMeta: meta}
	snapshot.Spec.Source.PersistentVolumeClaimName = &claim
	if class != "" {
		snapshot.Spec.VolumeSnapshotClassName = &class
	}
	return Object(snapshot)
}

// Pod is a pod that uses one claim on one node.
type Pod struct {
	Meta        metav1.ObjectMeta
	Claim, Node string
	Block       bool
	// Scheduled sends the pod through the scheduler, which a claim that is WaitForFirstConsumer needs.
	Scheduled bool
}

// Command returns the command that creates the pod.
func (p Pod) Command() record.Command {
	container := corev1.Container{Name: "app", Image: "app", VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}}
	if p.Block {
		container.VolumeMounts, container.VolumeDevices = nil, []corev1.VolumeDevice{{Name: "data", DevicePath: "/dev/data"}}
	}
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: p.Claim}}
	spec := corev1.PodSpec{NodeName: p.Node, Containers: []corev1.Container{container}, Volumes: []corev1.Volume{{Name: "data", VolumeSource: source}}}
	if p.Scheduled {
		spec.NodeName, spec.NodeSelector = "", map[string]string{corev1.LabelHostname: p.Node}
	}
	return Object(&corev1.Pod{ObjectMeta: p.Meta, Spec: spec})
}

// SomeSelector stands for a PVC's selector, which no log shows.
func SomeSelector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"example.com/volume": "wanted"}}
}

// ValidOr returns a logged name if an object can have it, with room for a suffix, and otherwise the fallback. It keeps
// arbitrary text from a log out of commands.
func ValidOr(name, fallback string) string {
	if len(validation.IsDNS1123Subdomain(name)) > 0 || len(name) > 200 {
		return fallback
	}
	return name
}
