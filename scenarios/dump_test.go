package scenarios_test

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/repl"
	"github.com/csisim/csisim/scenarios"
)

const stuckDump = "testdata/dumps/stuck.yaml"

func storyOfDump(t *testing.T, result scenarios.Result) string {
	t.Helper()
	require.NoError(t, result.BadInput)
	require.Empty(t, result.Failures)
	if result.Undecided != nil {
		require.ErrorContains(t, result.Undecided, "can explain a dump but cannot check it")
	}
	var story strings.Builder
	require.NoError(t, result.Trace.WriteStory(&story, false))
	return story.String()
}

// partOfDump gives the text of some of the dump's objects.
func partOfDump(t *testing.T, keep func(kind string) bool) string {
	objects, err := manifest.Load(stuckDump)
	require.NoError(t, err)
	var text strings.Builder
	for _, object := range objects {
		if keep(object.GetObjectKind().GroupVersionKind().Kind) {
			text.Write(object.JSON)
		}
	}
	return text.String()
}

func TestADumpIsExplainedAndNothingRuns(t *testing.T) {
	script, err := scenarios.Load(stuckDump)
	require.NoError(t, err)
	result := scenarios.Play(script.Scenario, scenarios.Strict())
	story := storyOfDump(t, result)
	assert.Empty(t, result.Processes)
	for _, chain := range []string{
		`pvc/shop/data-db-0 is Terminating\n.*used by pod/shop/db-0\n.*is Running on worker-a, and nobody has deleted it`,
		`pvc/shop/big is Pending\n.*\n.*seen 14 times, was ProvisioningFailed: ResourceExhausted: quota exceeded`,
		`pod/shop/logger is Pending.*(\n.*){4}failed: ResourceExhausted: attachment limit exceeded`,
		`Multi-Attach.*worker-b has it(\n.*){4}node/worker-b is NotReady`,
		`pv/old is Terminating(\n.*){4}kube-controller-manager.*\n.*node/worker-c does not exist.*\n.*backup.example.com/keep`,
		`pod/shop/typo is Pending.*\n.*volumes are mounted.*ImagePullBackOff`,
	} {
		assert.Regexp(t, chain, story)
	}
}

func TestADumpIsStoredAsItIs(t *testing.T) {
	objects, err := manifest.Load(stuckDump)
	require.NoError(t, err)
	scenarios.Run(t, func(c *scenarios.Cluster) {
		c.ApplyFile(stuckDump)
		c.Why("pod")
		for _, object := range objects {
			meta := object.Object.(metav1.Object)
			stored, err := c.Object(filepath.ToSlash(filepath.Join(object.GetObjectKind().GroupVersionKind().Kind, meta.GetNamespace(), meta.GetName())))
			require.NoError(c, err)
			stored.(metav1.Object).SetResourceVersion(meta.GetResourceVersion())
			var want, got struct{ Metadata, Status json.RawMessage }
			dumped, _ := json.Marshal(object.Object)
			loaded, _ := json.Marshal(stored)
			require.NoError(c, json.Unmarshal(dumped, &want))
			require.NoError(c, json.Unmarshal(loaded, &got))
			assert.JSONEq(c, string(want.Metadata), string(got.Metadata))
			assert.Equal(c, string(want.Status), string(got.Status))
		}
	})
}

func TestADumpRunsOnWhenAsked(t *testing.T) {
	result := play(`apply dumps/stuck.yaml
fail attacher ControllerPublishVolume volume/vol-logs --times 0
delete pod/shop/db-0
delete pod/shop/web-old --force
expect exists pvc/shop/data-db-0
wait pvc/shop/data-db-0 pv/db --for=delete
wait pod/shop/web-new --for=condition=Ready
why pod/shop/logger node/worker-b
get va`)
	story := storyOfDump(t, result)
	assert.Empty(t, result.Findings, "pv/old stays Terminating, but did so before")
	for _, told := range []string{
		"From here on the dump is simulated", "has no StatefulSet", `vol-db +detached from node worker-a`, `DeleteVolume volume/vol-db +deleted`,
		`vol-logs has failed \d+ times`, "node/worker-b is NotReady", `uploads +worker-a +true +\d+s`,
	} {
		assert.Regexp(t, told, story)
	}
}

func TestADumpedStatefulSetKeepsItsPod(t *testing.T) {
	const set = `{"apiVersion":"apps/v1","kind":"StatefulSet","metadata":{"name":"db","uid":"s"},"spec":{"selector":{"matchLabels":{"a":"b"}},
		"template":{"metadata":{"labels":{"a":"b"}},"spec":{"containers":[{"name":"a","image":"a"}]}}},"status":{"replicas":1,"currentRevision":"db-real"}}
		{"apiVersion":"v1","kind":"Pod","metadata":{"name":"db-0","uid":"p","labels":{"a":"b","controller-revision-hash":"db-real"},
		"ownerReferences":[{"apiVersion":"apps/v1","kind":"StatefulSet","name":"db","uid":"s","controller":true}]},
		"spec":{"nodeName":"n","containers":[{"name":"a","image":"a"}]},"status":{"phase":"Running"}}`
	storyOfDump(t, play("apply set\nsettle\nexpect field statefulset/db {.status.readyReplicas} 1\nexpect field pod/db-0 {.metadata.uid} p\n-- set --\n"+set))
}

func TestADumpWithoutNodesKeepsItsAttachments(t *testing.T) {
	story := storyOfDump(t, scenarios.Play(func(c *scenarios.Cluster) {
		c.Apply(partOfDump(t, func(kind string) bool { return kind != "Node" }))
		c.Settle()
	}))
	assert.NotContains(t, story, "ControllerUnpublishVolume volume/vol-db")
	assert.Regexp(t, `delete pod/shop/web-old`, story)
}

func TestWhatADumpLacksIsNotCalledGone(t *testing.T) {
	for _, test := range []struct{ without, ask, says string }{
		{"Node", "pod/shop/db-0", "nothing is wrong"},
		{"Node", "pod/shop/web-old", "the kubelet on worker-b"},
		{"PersistentVolume", "pvc/shop/logs", "nothing is wrong"},
		{"PersistentVolumeClaim", "pv/db", "nothing is wrong"},
		{"Pod", "pvc/shop/data-db-0", "the dump has no pod at all"},
		{"VolumeAttachment", "pv/old", "the dump has no va at all"},
		{"StorageClass", "pvc/shop/big", "quota exceeded"},
		{"Event", "pvc/shop/big", "the provisioner sidecar of disk.example.com"},
	} {
		scenarios.Run(t, func(c *scenarios.Cluster) {
			c.Apply(partOfDump(t, func(kind string) bool { return kind != test.without }))
			assert.Contains(c, c.Why(test.ask), test.says, "without %s", test.without)
		})
	}
}

func TestAnyPartOfADumpHasAnAnswer(t *testing.T) {
	objects, err := manifest.Load(stuckDump)
	require.NoError(t, err)
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		text := slices.Clone(objects[0].JSON)
		for _, object := range objects[1:] {
			if random.Uint64N(4) <= seed%3 {
				text = append(text, object.JSON...)
			}
		}
		script, err := scenarios.Parse("part", text)
		require.NoError(t, err)
		story := storyOfDump(t, scenarios.Play(script.Scenario))
		assert.NotRegexp(t, `%!|no step of|(is Pending|is Terminating)( on \S+)?\n *\w`, story, "seed %d", seed)
	}
}

func TestExportedObjectsAreOtherwiseAppliedAsNew(t *testing.T) {
	class := partOfDump(t, func(kind string) bool { return kind == "StorageClass" })
	story := storyOfDump(t, play("apply class class\nexpect exists sc/fast\n-- class --\n"+class))
	assert.NotContains(t, story, "dump")

	story = storyOfDump(t, play("settle\napply pv\nsettle\nexpect field pv/old {.metadata.deletionTimestamp} ''\n-- pv --\n"+
		`{"apiVersion":"v1","kind":"PersistentVolume","metadata":{"name":"old","uid":"a","resourceVersion":"7","deletionTimestamp":"2025-03-03T10:00:00Z"},`+
		`"spec":{"accessModes":["ReadWriteOnce"],"capacity":{"storage":"1Gi"},"hostPath":{"path":"/a"}}}`))
	assert.Contains(t, story, "these are new objects")
}

func TestASessionOnADumpIsSavedWithIt(t *testing.T) {
	script, err := scenarios.Load(stuckDump)
	require.NoError(t, err)
	session, opening, err := repl.NewSession(script.Script, "")
	require.NoError(t, err)
	assert.Contains(t, opening, "Multi-Attach")
	file := filepath.Join(t.TempDir(), "saved.txtar")
	for _, line := range []string{"expect exists pv/old", `patch pv/old -p '{"metadata":{"finalizers":null}}'`, "expect gone pv/old", "save " + file} {
		_, result := session.Do(t.Context(), line)
		require.True(t, result.Passed(), "%s: %v %v", line, result.BadInput, result.Failures)
		assert.Empty(t, result.Processes, line)
	}
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Contains(t, storyOfDump(t, play(string(text))), "This is a dump")
}

func TestADumpedNodeThatIsNotReadyCanComeBackOrGo(t *testing.T) {
	for remedy, told := range map[string]string{"start": `kubelet@worker-b +delete pod/shop/web-old`, "delete": `vol-uploads +detached from node worker-b`} {
		story := storyOfDump(t, play("apply dumps/stuck.yaml\nnode "+remedy+" worker-b\nwait pod/shop/web-new --for=condition=Ready"))
		assert.Regexp(t, told, story)
	}
}

func TestADumpMayHaveFieldsThatAManifestMayNot(t *testing.T) {
	const claim = "-- claim --\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: shop, uid: u}, status: {phase: Lost, newer: 1}}"
	story := storyOfDump(t, play("apply claim\nexpect phase pvc/shop/data Lost\n"+claim))
	assert.Regexp(t, `:4: unknown field\s+"status.newer"`, story)
	assert.ErrorContains(t, play("settle\napply claim\n"+claim).BadInput, `:4: unknown field "status.newer"`)
	assert.Contains(t, play("apply claim\ndelete pvc/data\n" + claim).Failures[0], `did you mean "pvc/shop/data"?`)
}
