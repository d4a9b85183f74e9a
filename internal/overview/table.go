package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	corev1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// mostRows bounds the rows for the healthy pods of one workload, and for the healthy claims without a pod.
const mostRows = 10

// table has a row for each claim of each pod, and then for each claim that no pod uses.
func (x index) table() string {
	var text strings.Builder
	rows := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	hasZones := slices.ContainsFunc(x.Nodes, func(node *corev1.Node) bool { return zoneOf(node) != "" })
	write := func(workload, pod, status, node, zone string, claim ...string) {
		cells := []string{workload, pod, status, node}
		if hasZones {
			cells = append(cells, zone)
		}
		_, _ = fmt.Fprintln(rows, strings.Join(append(cells, claim...), "\t")) // A Builder takes every write.
	}
	noClaim := make([]string, 4)

	var workloads []trace.Ref
	pods, used := map[trace.Ref][]*corev1.Pod{}, map[trace.Ref]bool{}
	for _, pod := range x.Pods {
		workload := x.workloadOf(pod)
		if pods[workload] == nil {
			workloads = append(workloads, workload)
		}
		pods[workload] = append(pods[workload], pod)
		for _, claim := range ClaimsOf(pod) {
			used[claim] = true
		}
	}
	if len(workloads)+len(x.Claims) == 0 {
		return ""
	}
	write("WORKLOAD", "POD", "STATUS", "NODE", "ZONE", "PVC", "SIZE", "CLASS", "PV")
	for _, workload := range workloads {
		// A StatefulSet's tenth pod comes after its ninth.
		slices.SortStableFunc(pods[workload], func(a, b *corev1.Pod) int { return cmp.Compare(len(a.Name), len(b.Name)) })
		title, hidden := workload.String(), 0
		for i, pod := range pods[workload] {
			if i >= mostRows && pod.Status.Phase != corev1.PodPending && pod.Status.Phase != corev1.PodFailed {
				hidden++
				continue
			}
			cells, claims := noClaim, ClaimsOf(pod)
			if len(claims) > 0 {
				cells, claims = x.claimCells(claims[0]), claims[1:]
			}
			write(title, pod.Name, string(pod.Status.Phase), cmp.Or(pod.Spec.NodeName, "-"), cmp.Or(zoneOf(x.nodes[pod.Spec.NodeName]), "-"), cells...)
			for _, claim := range claims {
				write("", "", "", "", "", x.claimCells(claim)...)
			}
			title = ""
		}
		if hidden > 0 {
			write("", fmt.Sprintf("and %d more", hidden), "", "", "", noClaim...)
		}
	}
	unused := 0
	for _, claim := range x.Claims {
		if ref := refTo(names.PVC, claim); !used[ref] {
			unused++
			if unused <= mostRows {
				write("-", "-", "-", "-", "-", x.claimCells(ref)...)
			}
		}
	}
	if unused > mostRows {
		write("", "", "", "", "", fmt.Sprintf("and %d more", unused-mostRows), "", "", "")
	}
	_ = rows.Flush()
	var lines []string
	for line := range strings.Lines(text.String()) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return strings.Join(lines, "\n")
}

func (x index) claimCells(ref trace.Ref) []string {
	claim := x.claims[ref]
	if claim == nil {
		return []string{ref.Name, "-", "-", "(no such PVC)"}
	}
	size, volume := claim.Spec.Resources.Requests.Storage(), "("+string(claim.Status.Phase)+")"
	if bound := x.volumeOf(ref); bound != nil {
		size, volume = bound.Spec.Capacity.Storage(), bound.Name
		if volume == "pvc-"+string(claim.UID) {
			// The story shortens it in the same way.
			volume = volume[:len("pvc-")+8]
		}
	}
	// String caches its result in the quantity, which belongs to the store.
	shown := size.DeepCopy()
	return []string{ref.Name, shown.String(), cmp.Or(storagehelpers.GetPersistentVolumeClaimClass(claim), "-"), volume}
}
