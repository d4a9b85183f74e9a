package workload_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/txtar"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/search/workload"
	"github.com/csisim/csisim/sim"
)

const seeds = 2000

func generate(seed int) string {
	return string(workload.Generate(sim.Seeded(uint64(seed)), workload.Basic))
}

func commands(text string) []string {
	return strings.Split(strings.TrimSpace(string(txtar.Parse([]byte(text)).Comment)), "\n")
}

// share is the part of all workloads that match a pattern.
func share(pattern string) float64 {
	expression, matches := regexp.MustCompile(pattern), 0
	for _, text := range all {
		if expression.MatchString(text) {
			matches++
		}
	}
	return float64(matches) / seeds
}

var all = func() (texts []string) {
	for seed := range seeds {
		texts = append(texts, generate(seed))
	}
	return texts
}()

func TestZerosGiveTheSimplestWorkload(t *testing.T) {
	text := workload.Generate(sim.Replay(nil), workload.Themes...)
	assert.Equal(t, []string{
		"nodes node-1", "apply standard.yaml", "apply c1.yaml", "apply p1.yaml", "settle", "delete pod/p1", "delete pvc/c1",
	}, commands(string(text)))
}

func TestEveryWorkloadParses(t *testing.T) {
	for _, text := range all {
		_, err := script.Parse("workload", []byte(text))
		require.NoError(t, err, text)
	}
}

func TestSameChoicesSameText(t *testing.T) {
	for seed, text := range all {
		choices := sim.Seeded(uint64(seed))
		require.Equal(t, text, string(workload.Generate(choices, workload.Basic)))
		require.Equal(t, text, string(workload.Generate(sim.Replay(choices.Made()), workload.Basic)))
	}
}

func TestEveryFeatureOccurs(t *testing.T) {
	for _, pattern := range []string{
		`apply c3`, `apply p3`, `WaitForFirstConsumer`, `reclaimPolicy: Retain`, `ReadWriteOncePod`, `ReadWriteMany`, `volumeDevices`,
		`kind: PersistentVolume\n`, `name: p2}\n.*claimName: c1`, `claimName: c1.*claimName: c2`, `ephemeral:`, `name: inline`,
		`whenDeleted: Delete`, `whenScaled: Delete`, `scale sts/db`, `scale deployment/web`, `patch deployment/web`, `--cascade foreground`,
		`--no-attach`, `--no-stage`, `--local`, `--attach-limit`,
		`CreateVolume=2s`, `CreateVolume=12s`, `DeleteVolume=12s`, `ControllerPublishVolume=2s`, `ControllerPublishVolume=18s`,
		`ControllerUnpublishVolume=18s`, `NodeStageVolume=125s`,
		`delete pv --all\ndelete pvc`, `delete pvc/c1\ndelete pv `, `delete pvc/c1\ndelete pod`, `apply p1.yaml\ndelete`, `pod/p1 --force`,
		`delete pvc/c1\nsettle\napply c1`, `delete pod/p1\nsettle\napply p1.yaml`, `apply p1-on-node-2`, `cordon`,
		`node stop`, `node start`, `node restart`, `node replace`, `node add`, `out-of-service`, `advance 7m`,
	} {
		assert.Positive(t, share(pattern), pattern)
	}
}

func TestMostWorkloadsAreSmall(t *testing.T) {
	assert.InDelta(t, 2.0/3, share(`containers:`), 0.05, "a third have claims only")
	assert.Less(t, share(`apply [cp]2`), 0.35)
	assert.Greater(t, share(`^nodes node-1\n`), 0.7)
	assert.Less(t, share(`advance [2-9]m\n`), 0.03)
	assert.InDelta(t, 0.85, share(`delete .*\n\n`), 0.1, "most end by deleting, but not all")

	var actions []int
	texts := map[string]bool{}
	for _, text := range all {
		actions = append(actions, len(slices.DeleteFunc(commands(text), regexp.MustCompile(`^(nodes|driver|settle|advance)`).MatchString)))
		for _, file := range txtar.Parse([]byte(text)).Files {
			texts[string(file.Data)] = true
		}
	}
	slices.Sort(actions)
	assert.InDelta(t, 6, actions[seeds/2], 2, "the median number of actions")
	assert.Less(t, len(texts), 200, "file texts recur")
}

func TestOnlyWhatASaneUserDoes(t *testing.T) {
	assert.Zero(t, share(`(?m)^(hold|fail|crash|wait|until|expect|delete va)|finalizers`))
	for _, text := range all {
		var stopped, tainted bool
		for _, command := range commands(text) {
			switch {
			case strings.HasPrefix(command, "node "):
				stopped = strings.HasPrefix(command, "node stop")
			case strings.HasPrefix(command, "taint "):
				tainted = !strings.HasSuffix(command, "-")
			}
			require.False(t, tainted && !stopped, "a running node is out of service:\n%s", text)
			require.False(t, stopped && command == "settle", "settle would wait out an outage:\n%s", text)
		}
	}
}

// overtaken matches the errors of an action that came too early, which a search ignores.
var overtaken = regexp.MustCompile(`not found|pod updates may not change|is immutable|can be resized|can not be less|no .* to delete`)

// play runs a workload in plain order, and reports whether it reached its end.
func play(t testing.TB, text string) (cluster.Result, bool) {
	loaded, err := script.Parse("workload", []byte(text))
	require.NoError(t, err)
	result := cluster.Play(cluster.Config{}, loaded.Scenario)
	// A random user may never get a claim bound.
	if result.Undecided != nil {
		require.ErrorContains(t, result.Undecided, "nothing was tested", text)
	}
	for _, failure := range result.Failures {
		require.Regexp(t, overtaken, failure, text)
	}
	if result.BadInput != nil {
		require.Regexp(t, overtaken, result.BadInput.Error(), text)
	}
	return result, len(result.Failures) == 0 && result.BadInput == nil
}

func TestTheClusterAcceptsWorkloads(t *testing.T) {
	finished := 0
	for _, text := range all[:100] {
		if _, ok := play(t, text); ok {
			finished++
		}
	}
	assert.Greater(t, finished, 75)
}

func TestEachThemeReachesItsCalls(t *testing.T) {
	for theme, calls := range map[string][]string{
		"resize": {"ControllerExpandVolume", "NodeExpandVolume", "ControllerModifyVolume"}, "snapshot": {"CreateSnapshot", "DeleteSnapshot"},
		"clone": {"CreateVolume"}, "capacity": {"GetCapacity"}, "failover": {"update"},
	} {
		var verbs []string
		for seed := range uint64(200) {
			text := workload.Generate(sim.Seeded(seed), theme)
			_, err := script.Parse("workload", text)
			require.NoError(t, err, "%s", text)
			if seed < 12 {
				result, _ := play(t, string(text))
				for _, step := range result.Trace {
					if theme != "failover" || step.Object.Kind == "lease" {
						verbs = append(verbs, step.Verb)
					}
				}
			}
		}
		assert.Subset(t, slices.Compact(slices.Sorted(slices.Values(verbs))), calls, theme)
	}
}

func BenchmarkPlainRun(b *testing.B) {
	var runs, steps, stopped float64
	var virtual time.Duration
	for b.Loop() {
		result, finished := play(b, generate(int(runs)))
		runs, steps, virtual = runs+1, steps+float64(len(result.Trace)), virtual+result.Trace[len(result.Trace)-1].Time
		if !finished {
			stopped++
		}
	}
	b.ReportMetric(steps/runs, "steps")
	b.ReportMetric(virtual.Seconds()/runs, "virtual-s")
	b.ReportMetric(stopped/runs, "stopped-early")
}

func BenchmarkGenerate(b *testing.B) {
	for seed := 0; b.Loop(); seed++ {
		generate(seed)
	}
}
