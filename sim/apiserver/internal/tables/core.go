package tables

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

var core = []Layout{
	layout("Name, Ready, Status, Restarts, Age, +IP, +Node, +Nominated Node, +Readiness Gates", podRow),
	layout("Name, Status, Roles, Age, Version, +Internal-IP, +External-IP, +OS-Image, +Kernel-Version, +Container-Runtime", nodeRow),
	layout("Last Seen, Type, Reason, Object, +Subobject, +Source, Message, +First Seen, +Count, +Name", eventRow),
	layout("Name, Status, Age", func(namespace *corev1.Namespace, now clock) row {
		return row{namespace.Name, string(namespace.Status.Phase), now.age(namespace)}
	}),
	layout("Name, Type, Data, Age", func(secret *corev1.Secret, now clock) row {
		return row{secret.Name, string(secret.Type), int64(len(secret.Data)), now.age(secret)}
	}),
	layout("Name, Data, Age", func(config *corev1.ConfigMap, now clock) row {
		return row{config.Name, int64(len(config.Data) + len(config.BinaryData)), now.age(config)}
	}),
	layout("Name, Secrets, Age", func(account *corev1.ServiceAccount, now clock) row {
		return row{account.Name, int64(len(account.Secrets)), now.age(account)}
	}),
	layout("Name, Holder, Age", func(lease *coordinationv1.Lease, now clock) row {
		return row{lease.Name, ptr.Deref(lease.Spec.HolderIdentity, ""), now.age(lease)}
	}),
}

func nodeRow(node *corev1.Node, now clock) row {
	status := "Unknown"
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			status = "NotReady"
			if condition.Status == corev1.ConditionTrue {
				status = "Ready"
			}
		}
	}
	if node.Spec.Unschedulable {
		status += ",SchedulingDisabled"
	}
	roles := map[string]bool{node.Labels["kubernetes.io/role"]: true}
	for label := range node.Labels {
		if role, ok := strings.CutPrefix(label, "node-role.kubernetes.io/"); ok {
			roles[role] = true
		}
	}
	delete(roles, "")
	address := func(wanted corev1.NodeAddressType) string {
		for _, address := range node.Status.Addresses {
			if address.Type == wanted {
				return address.Address
			}
		}
		return none
	}
	info := node.Status.NodeInfo
	return row{
		node.Name, status, cmp.Or(strings.Join(slices.Sorted(maps.Keys(roles)), ","), none), now.age(node), info.KubeletVersion,
		address(corev1.NodeInternalIP), address(corev1.NodeExternalIP),
		cmp.Or(info.OSImage, unknown), cmp.Or(info.KernelVersion, unknown), cmp.Or(info.ContainerRuntimeVersion, unknown),
	}
}

func eventRow(event *corev1.Event, now clock) row {
	first := cmp.Or(event.FirstTimestamp, metav1.Time(event.EventTime))
	last, count := cmp.Or(event.LastTimestamp, first), max(event.Count, 1)
	if series := event.Series; series != nil {
		last, count = metav1.Time(series.LastObservedTime), series.Count
	}
	about := strings.ToLower(event.InvolvedObject.Kind)
	if name := event.InvolvedObject.Name; name != "" {
		about += "/" + name
	}
	source := cmp.Or(event.Source.Component, event.ReportingController)
	if instance := cmp.Or(event.Source.Host, event.ReportingInstance); instance != "" {
		source += ", " + instance
	}
	return row{
		now.since(last), event.Type, event.Reason, about, event.InvolvedObject.FieldPath, source,
		strings.TrimSpace(event.Message), now.since(first), int64(count), event.Name,
	}
}
