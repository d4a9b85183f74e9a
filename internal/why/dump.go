package why

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/csisim/csisim/sim/trace"
)

// Dump says what a dump of another cluster has objects of. That an object is not in it proves
// something only if others of its kind and namespace are.
type Dump struct{ Kinds, Namespaces map[string]bool }

// sees reports whether objects of a kind would be in the state if they existed.
func (e *Explainer) sees(kind, namespace string) bool {
	dump := e.state.Dump
	return dump == nil || dump.Kinds[kind] && (namespace == "" || dump.Namespaces[namespace])
}

func (e *Explainer) unseen(kind, namespace string) link {
	if e.state.Dump.Kinds[kind] {
		return say("the dump has nothing from namespace %s", namespace)
	}
	return say("the dump has no %s at all", kind)
}

// unlessUnseen qualifies a cause that holds only if there is no object of a kind.
func (e *Explainer) unlessUnseen(kind, namespace, otherwise string, cause link) link {
	if e.sees(kind, namespace) {
		return cause
	}
	return say("%s, and %s; if the cluster has none either:", otherwise, e.unseen(kind, namespace).text).because(cause)
}

// unseenUsers says what hides the pods that may need an attachment, or gives nil.
func (e *Explainer) unseenUsers(attachment *storagev1.VolumeAttachment) *link {
	namespace := ""
	if volume := e.attachedVolume(attachment); volume != nil && volume.Spec.ClaimRef != nil {
		namespace = volume.Spec.ClaimRef.Namespace
	}
	for _, kind := range []string{"pod", "pvc"} {
		if !e.sees(kind, namespace) {
			return new(e.unseen(kind, namespace))
		}
	}
	return nil
}

// mayNotAttach reports whether a dump leaves it open that a driver's volumes need no attachment.
func (e *Explainer) mayNotAttach(driver string) bool {
	return !e.sees("va", "") || !e.sees("csidriver", "") &&
		len(all(e, func(attachment *storagev1.VolumeAttachment) bool { return attachment.Spec.Attacher == driver })) == 0
}

// notInDump is missing for a dump, and "" if the dump would show the object.
func (e *Explainer) notInDump(ref trace.Ref) string {
	if e.sees(ref.Kind, ref.Namespace) {
		return ""
	}
	return "nothing is known of " + ref.String() + ": " + e.unseen(ref.Kind, ref.Namespace).text
}

// whereToLook ends a chain in a dump with the real program whose log has the rest.
func (e *Explainer) whereToLook(m move) link {
	program := "kube-controller-manager"
	if node, ok := strings.CutPrefix(m.process, "kubelet@"); ok {
		program = "the kubelet on " + node
	} else if m.driver != "" {
		program = "the " + m.process + " sidecar of " + m.driver
	} else if m.process == "scheduler" {
		program = "kube-scheduler"
	} else if m.process == "snapshot-controller" {
		program = m.process
	}
	return say("the dump shows no failure: see whether %s is running, and read its log", program)
}

// pastMounting tells of a real pod that waits for something other than its volumes, or gives nil.
func pastMounting(pod *corev1.Pod) *link {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch waiting := container.State.Waiting; {
		case container.State.Running != nil:
			return new(say("its volumes are mounted, and container %s is running", container.Name))
		case waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason):
			return new(say("its volumes are mounted, and container %s waits with %s", container.Name, strings.TrimSuffix(waiting.Reason+": "+waiting.Message, ": ")))
		}
	}
	return nil
}
