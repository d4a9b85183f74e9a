package tables

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

var apps = []Layout{
	layout("Name, Ready, Up-to-date, Available, Age, +Containers, +Images, +Selector",
		func(deployment *appsv1.Deployment, now clock) row {
			spec, status := &deployment.Spec, deployment.Status
			return row{
				deployment.Name, readyOf(status.ReadyReplicas, spec.Replicas), int64(status.UpdatedReplicas),
				int64(status.AvailableReplicas),
				now.age(deployment), containers(&spec.Template), images(&spec.Template), metav1.FormatLabelSelector(spec.Selector),
			}
		}),
	layout("Name, Ready, Age, +Containers, +Images", func(set *appsv1.StatefulSet, now clock) row {
		return row{set.Name, readyOf(set.Status.ReadyReplicas, set.Spec.Replicas), now.age(set),
			containers(&set.Spec.Template), images(&set.Spec.Template)}
	}),
	layout("Name, Desired:integer, Current:integer, Ready:integer, Age, +Containers, +Images, +Selector",
		func(set *appsv1.ReplicaSet, now clock) row {
			spec, status := &set.Spec, set.Status
			return row{
				set.Name, int64(ptr.Deref(spec.Replicas, 0)), int64(status.Replicas), int64(status.ReadyReplicas),
				now.age(set), containers(&spec.Template), images(&spec.Template), metav1.FormatLabelSelector(spec.Selector),
			}
		}),
	layout("Name, Desired:integer, Current:integer, Ready:integer, Up-to-date:integer, Available:integer, Node Selector, Age, +Containers, +Images, +Selector",
		func(set *appsv1.DaemonSet, now clock) row {
			spec, status := &set.Spec, set.Status
			return row{
				set.Name, int64(status.DesiredNumberScheduled), int64(status.CurrentNumberScheduled), int64(status.NumberReady),
				int64(status.UpdatedNumberScheduled), int64(status.NumberAvailable),
				labels.FormatLabels(spec.Template.Spec.NodeSelector),
				now.age(set), containers(&spec.Template), images(&spec.Template), metav1.FormatLabelSelector(spec.Selector),
			}
		}),
	layout("Name, Controller, Revision:integer, Age", func(revision *appsv1.ControllerRevision, now clock) row {
		controller := none
		if owner := metav1.GetControllerOf(revision); owner != nil {
			controller = strings.ToLower(schema.FromAPIVersionAndKind(owner.APIVersion,
				owner.Kind).GroupKind().String()) + "/" + owner.Name
		}
		return row{revision.Name, controller, revision.Revision, now.age(revision)}
	}),
}

func readyOf(ready int32, wanted *int32) string {
	return fmt.Sprintf("%d/%d", ready, ptr.Deref(wanted, 0))
}

func containers(template *corev1.PodTemplateSpec) string {
	return list(template.Spec.Containers, func(container corev1.Container) string { return container.Name })
}

func images(template *corev1.PodTemplateSpec) string {
	return list(template.Spec.Containers, func(container corev1.Container) string { return container.Image })
}
