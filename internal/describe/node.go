package describe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// node leaves out the Lease, the system info and the use of CPU and memory, which are not
// simulated. Unlike kubectl, it shows the volumes in the node's status.
func (p printer) node(node *corev1.Node) {
	roles := map[string]bool{node.Labels["kubernetes.io/role"]: true}
	for label := range node.Labels {
		if role, ok := strings.CutPrefix(label, "node-role.kubernetes.io/"); ok {
			roles[role] = true
		}
	}
	delete(roles, "")
	p.row(0, "Name:", node.Name)
	p.row(0, "Roles:", cmp.Or(strings.Join(slices.Sorted(maps.Keys(roles)), ","), none))
	p.labels(0, node)
	p.row(0, "CreationTimestamp:", date(node.CreationTimestamp))
	var taints, attached, inUse []string
	for _, taint := range node.Spec.Taints {
		taints = append(taints, taint.ToString())
	}
	slices.Sort(taints)
	p.list(0, "Taints:", taints)
	p.row(0, "Unschedulable:", fmt.Sprint(node.Spec.Unschedulable))
	if len(node.Status.Conditions) > 0 {
		p.row(0, "Conditions:")
		p.row(1, "Type", "Status", "LastHeartbeatTime", "LastTransitionTime", "Reason", "Message")
		p.row(1, "----", "------", "-----------------", "------------------", "------", "-------")
	}
	for _, c := range node.Status.Conditions {
		p.row(1, string(c.Type)+" ", string(c.Status)+" ", date(c.LastHeartbeatTime)+" ",
			date(c.LastTransitionTime)+" ", c.Reason+" ", c.Message)
	}
	p.resources("Capacity:", node.Status.Capacity)
	p.resources("Allocatable:", node.Status.Allocatable)
	for _, volume := range node.Status.VolumesAttached {
		attached = append(attached, string(volume.Name))
	}
	for _, volume := range node.Status.VolumesInUse {
		inUse = append(inUse, string(volume))
	}
	pods := slices.DeleteFunc(slices.Clone(p.Pods), func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName != node.Name ||
			pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	})
	p.row(0, "Non-terminated Pods:", fmt.Sprintf("(%d in total)", len(pods)))
	p.row(1, "Namespace", "Name", "Age")
	p.row(1, "---------", "----", "---")
	for _, pod := range pods {
		p.row(1, pod.Namespace, pod.Name, p.since(pod.CreationTimestamp.Time))
	}
	p.list(0, "Volumes Attached:", attached)
	p.list(0, "Volumes In Use:", inUse)
}

func (p printer) resources(title string, resources corev1.ResourceList) {
	p.heading(0, title, len(resources))
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		quantity := resources[name]
		p.row(1, string(name)+":", quantity.String())
	}
	_ = p.out.Flush() // This ends the block, so that later rows are aligned separately.
}
