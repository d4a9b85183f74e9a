package scenarios_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/dev/scripttest"
	"github.com/csisim/csisim/scenarios"
)

// capacityScript gives each node 2Gi. The pods "one" and "two" want all of that, and prefer node-1.
func capacityScript(t *testing.T, flags, commands string) func(*scenarios.Cluster) {
	t.Helper()
	var text strings.Builder
	fmt.Fprintf(&text, "driver --local --capacity 2Gi\nsidecar provisioner --enable-capacity --strict-topology %s\n%s\n", flags, commands)
	for _, class := range [][2]string{{"late", "WaitForFirstConsumer"}, {"later", "WaitForFirstConsumer"}, {"early", "Immediate"}} {
		fmt.Fprintf(&text, `-- %[1]s --
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %[1]s}, provisioner: mock.csi.io, volumeBindingMode: %s}
`, class[0], class[1])
	}
	for _, name := range []string{"one", "two"} {
		fmt.Fprintf(&text, `-- %[1]s --
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %[1]s},
 spec: {storageClassName: late, accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: %[1]s}, spec: {containers: [{name: app, image: app}],
 volumes: [{name: data, persistentVolumeClaim: {claimName: %[1]s}}], affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution:
  [{weight: 100, preference: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node-1]}]}}]}}}}
`, name)
	}
	script, err := scenarios.Parse("capacity", scripttest.WithoutUnusedFiles([]byte(text.String())))
	require.NoError(t, err)
	return script.Scenario
}

func TestCapacity(t *testing.T) {
	const twoPods = "apply one\nwait pod/one --for=condition=Ready\napply two\n"
	const onNode2 = "wait pod/two --for=condition=Ready\nexpect field pod/two {.spec.nodeName} node-2\n"
	for name, test := range map[string]struct {
		flags, commands string
		exhausted       bool
	}{
		"a fresh figure steers the pod": {commands: "apply late\nsettle\n" + twoPods + onNode2},
		"a stale figure costs a try": {exhausted: true, commands: "apply late\nsettle\nhold scheduler watch csistoragecapacity\n" + twoPods +
			"until provisioner update pvc/two\nrelease\n" + onNode2},
		"objects follow classes and nodes": {commands: `apply late later early
settle
expect count csistoragecapacity 4
delete sc/later
settle
expect count csistoragecapacity 2
node delete node-2
settle
expect count csistoragecapacity 1`},
		"immediate binding on request": {flags: "--capacity-for-immediate-binding --capacity-ownerref-level=2",
			commands: "apply early\nsettle\nexpect count csistoragecapacity 2"},
		"a restart adopts the objects": {commands: `apply late
settle
crash provisioner
start provisioner
settle
expect order "provisioner crash" "provisioner GetCapacity"
expect count csistoragecapacity 2
expect never provisioner delete csistoragecapacity`},
		"it polls, and settle does not wait for that": {flags: "--capacity-poll-interval=20s",
			commands: "apply late\nsettle\nexpect called GetCapacity 2\nadvance 50s\nexpect called GetCapacity 6"},
		"a failed call is retried": {commands: "fail provisioner GetCapacity --times 3\napply late\nsettle\nexpect count csistoragecapacity 2"},
		"settle ends although every call fails": {flags: "--capacity-poll-interval=5s",
			commands: "fail provisioner GetCapacity --times 0\napply late\nsettle\nexpect count csistoragecapacity 0"},
	} {
		t.Run(name, func(t *testing.T) {
			result := scenarios.Run(t, capacityScript(t, test.flags, test.commands))
			assert.Empty(t, result.Leaked)
			exhausted := false
			for _, step := range result.Trace {
				exhausted = exhausted || step.Verb == "CreateVolume" && step.Failure != nil && step.Failure.Code == "ResourceExhausted"
			}
			assert.Equal(t, test.exhausted, exhausted)
		})
	}
}

// With several classes, upstream's map order shows in its queue and in its log.
func TestCapacityRepeats(t *testing.T) {
	scenario := capacityScript(t, "--capacity-threads=3 --capacity-for-immediate-binding",
		"apply late later early one two\nsettle\nadvance 2m\ndelete pod/one pvc/one sc/later\nsettle")
	for seed := range uint64(3) {
		run := func() []byte { return []byte(traceText(t, scenarios.Play(scenario, scenarios.Seed(seed)).Trace)) }
		first := run()
		require.Contains(t, string(first), "for periodic update")
		require.Empty(t, firstDifference(first, run()), "seed %d", seed)
	}
}

func TestCapacityPollIntervalHasAFloor(t *testing.T) {
	assert.ErrorContains(t, play("sidecar provisioner --capacity-poll-interval=0").BadInput, "must be at least 1s")
}
