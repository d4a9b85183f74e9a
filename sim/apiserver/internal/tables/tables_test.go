package tables

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

// Empty objects matter because a watch's bookmark is one, and is shown as a table too.
func TestEmptyObjectsFillEveryColumn(t *testing.T) {
	for _, l := range slices.Concat(storage, core, apps) {
		empty := reflect.New(l.kind.Elem()).Interface().(runtime.Object)
		assert.Len(t, For(empty).Row(empty, time.Now()).Cells, len(l.Columns), l.kind)
	}
}

func TestPodStatus(t *testing.T) {
	for wanted, manifest := range map[string]string{
		"Pending":           `status: {phase: Pending}`,
		"Evicted":           `status: {phase: Failed, reason: Evicted}`,
		"ContainerCreating": `status: {phase: Pending, containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]}`,
		"ExitCode:2":        `status: {phase: Failed, containerStatuses: [{state: {terminated: {exitCode: 2}}}]}`,
		"Terminating":       `{metadata: {deletionTimestamp: "2000-01-01T00:00:00Z"}, status: {phase: Running}}`,
		"Init:0/1":          `{spec: {initContainers: [{name: a}]}, status: {initContainerStatuses: [{state: {waiting: {reason: PodInitializing}}}]}}`,
	} {
		var pod corev1.Pod
		require.NoError(t, yaml.UnmarshalStrict([]byte(manifest), &pod))
		assert.Equal(t, wanted, podStatus(&pod))
	}
}
