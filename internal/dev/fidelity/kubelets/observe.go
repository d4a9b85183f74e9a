package kubelets

import (
	"fmt"
	"maps"
	"regexp"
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

// runtimeReasons are the reasons of Events about images, containers and names, which come from no volume.
var runtimeReasons = []string{"Pulling", "Pulled", "Created", "Started", "Killing", "SandboxChanged", "MissingClusterDNS"}

// transportError matches gRPC's own words for a plugin that is gone, which depend on when it went.
var transportError = regexp.MustCompile(`desc = (connection error|error reading from server|closing transport|transport).*`)

func (p *player) observe() (observation, error) {
	seen := observation{State: map[string]string{}, Events: map[string][]string{}}
	list := func(key string, items []string) {
		if len(items) > 0 {
			seen.State[key] = strings.Join(slices.Sorted(slices.Values(items)), ", ")
		}
	}
	var aliases *strings.Replacer
	p.plugin.locked(func() {
		aliases = strings.NewReplacer(p.plugin.aliases...)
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
	for _, event := range all.events {
		if event.InvolvedObject.Kind == "Node" || slices.Contains(runtimeReasons, event.Reason) {
			continue
		}
		name := short(event.InvolvedObject.Name)
		message := transportError.ReplaceAllString(aliases.Replace(event.Message), "desc = <no connection>")
		events := append(seen.Events[name], event.Type+" "+event.Reason+": "+strings.TrimPrefix(message, "(combined from similar events): "))
		slices.Sort(events)
		seen.Events[name] = slices.Compact(events)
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
