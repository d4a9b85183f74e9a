package kubelets

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// objects are those of one sequence.
type objects struct {
	node    *corev1.Node
	csiNode *storagev1.CSINode
	pods    []*corev1.Pod
	claims  []*corev1.PersistentVolumeClaim
	events  []*corev1.Event
}

// runtimeReasons are the reasons of Events about images, containers and names, of which the model has none.
var runtimeReasons = []string{"Pulling", "Pulled", "Created", "Started", "Killing", "MissingClusterDNS"}

func (p *player) observe() (observation, error) {
	seen := observation{State: map[string]string{}}
	list := func(key string, items []string) {
		if len(items) > 0 {
			seen.State[key] = strings.Join(slices.Sorted(slices.Values(items)), ", ")
		}
	}
	p.plugin.locked(func() {
		seen.Calls = maps.Clone(p.plugin.calls)
		list("in progress", p.plugin.held)
	})
	all, err := p.node.objects()
	if err != nil {
		return seen, err
	}
	short := func(name string) string { return strings.TrimPrefix(name, p.named("")) }
	var inUse []string
	for _, name := range all.node.Status.VolumesInUse {
		inUse = append(inUse, strings.TrimPrefix(string(name), p.uniqueName("")))
	}
	list("volumesInUse", inUse)
	if len(all.csiNode.Spec.Drivers) == 0 {
		seen.State["CSINode"] = "no driver"
	}
	for _, pod := range all.pods {
		seen.State["pod "+short(pod.Name)] = describePod(pod)
	}
	for _, claim := range all.claims {
		seen.State["claim "+short(claim.Name)] = describeClaim(claim)
	}
	reasons := map[string][]string{}
	for _, event := range all.events {
		key := "events of " + short(event.InvolvedObject.Name)
		if event.InvolvedObject.Kind != "Node" && !slices.Contains(runtimeReasons, event.Reason) && !slices.Contains(reasons[key], event.Reason) {
			reasons[key] = append(reasons[key], event.Reason)
		}
	}
	for key := range reasons {
		list(key, reasons[key])
	}
	return seen, nil
}

func describePod(pod *corev1.Pod) string {
	words := []string{string(pod.Status.Phase)}
	for _, container := range pod.Status.ContainerStatuses {
		switch state := container.State; {
		case state.Waiting != nil:
			words = append(words, state.Waiting.Reason)
		case state.Terminated != nil:
			words = append(words, "terminated")
		}
		if container.RestartCount > 0 {
			words = append(words, fmt.Sprint("restarts=", container.RestartCount))
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			words = append(words, "ready")
		}
	}
	if pod.DeletionTimestamp != nil {
		words = append(words, "deleting")
	}
	return strings.Join(words, " ")
}

func describeClaim(claim *corev1.PersistentVolumeClaim) string {
	words := []string{claim.Status.Capacity.Storage().String()}
	if status := claim.Status.AllocatedResourceStatuses[corev1.ResourceStorage]; status != "" {
		words = append(words, string(status))
	}
	var conditions []string
	for _, condition := range claim.Status.Conditions {
		conditions = append(conditions, string(condition.Type))
	}
	slices.Sort(conditions)
	return strings.Join(append(words, conditions...), " ")
}
