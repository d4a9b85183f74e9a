package audit_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/audit"
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/dev/scripttest"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/version"
	"github.com/csisim/csisim/sim/trace"
)

// play runs commands, separated by semicolons, over the manifests of testdata/objects.txtar.
func play(t *testing.T, commands string) trace.Trace {
	t.Helper()
	return playWith(t, cluster.Config{}, commands)
}

func playWith(t *testing.T, config cluster.Config, commands string) trace.Trace {
	t.Helper()
	objects, err := os.ReadFile("testdata/objects.txtar")
	require.NoError(t, err)
	lines := regexp.MustCompile(`\s*;\s*`).ReplaceAllString(commands, "\n")
	loaded, err := script.Parse("test.txtar", scripttest.WithoutUnusedFiles(append([]byte(lines+"\n"), objects...)))
	require.NoError(t, err)
	return playScript(t, config, loaded)
}

func playScript(t testing.TB, config cluster.Config, loaded *script.Script) trace.Trace {
	t.Helper()
	finished := false
	result := cluster.Play(config, func(c *cluster.Cluster) {
		loaded.Scenario(c)
		finished = true
	})
	require.NoError(t, result.BadInput)
	// A run that gets nowhere is undecided, and the checks must still be silent about it.
	if result.Undecided != nil {
		require.ErrorContains(t, result.Undecided, "nothing was tested")
	}
	require.True(t, finished, "%v", result.Failures)
	return result.Trace
}

const (
	running = "apply class.yaml data.yaml web.yaml; settle; "
	// staleSync leaves the provisioner with a claim that looks unprovisioned.
	staleSync = "hold provisioner watch pv; hold binder watch pv; apply class.yaml data.yaml; settle; "
)

// Most runs have these known bugs, so they are ignored unless a case is about them.
var commonBugs = []string{"attacher-stale-finalizer-patch", "double-delete-volume", "double-create-volume", "double-publish"}

func TestRealRuns(t *testing.T) {
	for _, c := range []struct{ name, commands, want string }{
		{"the provisioner dies",
			"hold provisioner create pv; apply class.yaml data.yaml; settle; crash provisioner; delete pvc/data; settle",
			"volume-leak provisioner leak-timeout-restart"},
		{"the provisioner dies but the claim stays",
			"hold provisioner create pv; apply class.yaml data.yaml; settle; crash provisioner", ""},
		{"a timeout with the claim deleted",
			"driver --latency CreateVolume=15s; apply class.yaml data.yaml; advance 11s; delete pvc/data; settle", ""},
		{"an injected final error",
			"fail provisioner CreateVolume --reply --code Internal --times 0; apply class.yaml data.yaml; settle; delete pvc/data; settle",
			"volume-leak user"},
		{"a stale sync creates again",
			staleSync + `hold provisioner CreateVolume; annotate pvc/data again=1; settle; release provisioner watch pv; release binder watch pv; settle;
			hold provisioner patch pv; delete pvc/data; settle; release provisioner CreateVolume; settle`,
			"volume-leak provisioner leak-recreate-after-delete"},
		{"a retained volume", "apply retain.yaml data.yaml; settle; delete pvc/data; settle; delete pv --all", ""},
		{"the volume is deleted first", running + "delete pv --all; settle; delete pod/web pvc/data", ""},
		{"an uncertain detach",
			running + "fail attacher ControllerUnpublishVolume --times 0; delete pod/web; apply rival.yaml; advance 1m",
			"multi-attach kubernetes adc-uncertain-multi-attach"},
		{"a rival waits", running + "apply rival.yaml", ""},
		{"a rival takes over", running + "apply rival.yaml; settle; delete pod/web", ""},
		{"deleted under a mount",
			"driver --no-attach; " + running + "hold kubelet@node-1 NodeUnstageVolume; delete pod/web pvc/data; settle",
			"call-order provisioner delete-before-unstage"},
		{"deleted under an unseen attachment",
			"hold provisioner watch va; " + running +
				"hold attacher ControllerUnpublishVolume; delete pod/web pvc/data; settle",
			"call-order provisioner delete-before-detach"},
		{"deleted after a force detach", running + "crash kubelet@node-1; delete pod/web --force; delete pvc/data; advance 10m",
			"call-order kubernetes adc-force-detach-mounted"},
		{"placed before the limit is known",
			`driver --attach-limit 1; apply class.yaml data.yaml logs.yaml; settle; crash driver@node-1 --pod; settle; apply web.yaml logger.yaml; settle`,
			"attach-limit kubernetes sched-limit-before-csinode"},
		{"a pod waits for the limit", "driver --attach-limit 1; " + running + "apply logs.yaml logger.yaml", ""},
		{"the limit is not advertised",
			"driver --attach-limit 1 --advertised-limit -1; " + running + "apply logs.yaml logger.yaml", ""},
		{"a node is replaced", running + "node replace node-1; advance 10m", "stuck kubernetes stale-attachment"},
		{"a node is replaced, and the attacher can ask the driver",
			"driver --controller-capabilities CREATE_DELETE_VOLUME,PUBLISH_UNPUBLISH_VOLUME,LIST_VOLUMES,LIST_VOLUMES_PUBLISHED_NODES; " +
				running + "node replace node-1; advance 10m", ""},
		{"a node restarts", running + "node stop node-1; advance 2m; delete pod/web --force", ""},
		{"nodes share an id", "driver --node-id one; " + running + "delete pod/web; apply rival.yaml", ""},
		{"a claim in use is deleted", running + "delete pvc/data pv/*", ""},
		{"a claim is missing", "apply class.yaml web.yaml", ""},
		{"a class is missing", "apply data.yaml web.yaml", ""},
		{"a secret is missing", "apply secret.yaml data.yaml", ""},
		{"no pod consumes", "apply delayed.yaml data.yaml", ""},
		{"block is refused", "driver --no-block; apply class.yaml block.yaml", ""},
		{"there is no room", "driver --capacity 1Mi; apply class.yaml data.yaml", ""},
		{"the user's finalizer", "apply class.yaml kept.yaml; settle; delete pvc/data", ""},
		{"the user strips finalizers",
			running +
				`delete pv --all; patch pv --type merge -p '{"metadata":{"finalizers":null}}'; settle; delete pod/web pvc/data`, ""},
		{"a name is used again", running + "delete pod/web pvc/data; wait pvc/data --for=delete; apply data.yaml web.yaml", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			steps := play(t, c.commands)
			findings := slices.DeleteFunc(audit.Judge(steps, true).Findings, func(f trace.Finding) bool {
				return slices.Contains(commonBugs, f.Bug)
			})
			assert.Equal(t, c.want, strings.Join(summarize(t, steps, findings), ", "), "%+v", findings)
		})
	}
}

func TestLeakNamesItsCause(t *testing.T) {
	steps := play(t,
		"driver --latency CreateVolume=15s; apply class.yaml data.yaml; advance 5s; apply static.yaml; annotate pvc/data sync=1; advance 1m")
	findings := audit.Judge(steps, true).Findings
	require.Len(t, findings, 1)
	assert.Equal(t, "the claim took another volume while provisioning was unfinished", findings[0].Cause)
	assert.NotEqual(t, "leak-timeout-restart", findings[0].Bug)
}

func TestRepeatedCall(t *testing.T) {
	repeats := func(commands string) (known []string) {
		for _, f := range audit.Judge(play(t, commands), true).Findings {
			if f.Check == "repeated-call" {
				assert.True(t, f.Warning)
				known = append(known, f.Bug)
			}
		}
		return known
	}
	const claimed = "apply class.yaml data.yaml; settle; "
	assert.Equal(t, []string{"double-delete-volume"},
		repeats(claimed+"hold provisioner patch pv; delete pvc/data; settle; hold provisioner watch pv; release provisioner patch pv; settle"))
	assert.Equal(t, []string{"double-create-volume"}, repeats(staleSync+"annotate pvc/data again=1; settle"))
	assert.Empty(t, repeats("fail provisioner CreateVolume --reply; "+claimed), "the first answer was lost")
	assert.Empty(t, repeats("hold provisioner create pv; "+claimed+"crash provisioner"), "the caller forgot")
}

func TestStaleFinalizerPatch(t *testing.T) {
	loaded, err := script.Load("detach")
	require.NoError(t, err)
	steps := playScript(t, cluster.Config{}, loaded)
	// The attacher's version decides whether it brings a finalizer back, so the test does.
	patchedWith := func(attempt func(stored []string) []string) []string {
		var stored []string
		edited := slices.Clone(steps)
		for i := range edited {
			step := &edited[i]
			if volume, ok := step.Attempted.(*corev1.PersistentVolume); ok && step.Process == "attacher" {
				volume = volume.DeepCopy()
				volume.Finalizers = stored
				step.Attempted = volume
			}
			for _, change := range step.Changes {
				if volume, ok := change.After.(*corev1.PersistentVolume); ok && volume.DeletionTimestamp != nil {
					stored = volume.Finalizers
					if step.Process == "pv-protection" {
						attempted := volume.DeepCopy()
						attempted.Finalizers = attempt(slices.Clone(stored))
						edited = append(edited[:i+1], trace.Step{
							N: i + 2, Kind: trace.APIRequest, Process: "attacher", Verb: "patch", Object: change.Object,
							Attempted: attempted, Failure: &trace.Failure{Code: "Invalid"},
						})
						findings := slices.DeleteFunc(audit.Judge(edited, false).Findings, func(f trace.Finding) bool {
							return f.Check != "foreign-finalizer"
						})
						return summarize(t, edited, findings)
					}
				}
			}
		}
		return []string{"pv-protection never wrote"}
	}
	own := func(list []string) []string {
		return slices.DeleteFunc(list, func(f string) bool { return strings.HasPrefix(f, "external-attacher/") })
	}
	assert.Empty(t, patchedWith(own))
	assert.Equal(t, []string{"foreign-finalizer attacher"},
		patchedWith(func(list []string) []string { return append(list, "never/there") }))
	known := "foreign-finalizer attacher"
	if slices.Contains(version.All(), version.Part{Name: "external-attacher", Version: "v4.11.0"}) {
		known += " attacher-stale-finalizer-patch"
	}
	assert.Equal(t, []string{known},
		patchedWith(func(list []string) []string { return append(own(list), "kubernetes.io/pv-protection") }))
}

func TestScenariosHaveOnlyKnownFindings(t *testing.T) {
	files, err := filepath.Glob("../../scenarios/testdata/scripts/*.txtar")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, name := range append(script.Bundled(), files...) {
		t.Run(filepath.Base(name), func(t *testing.T) {
			loaded, err := script.Load(name)
			require.NoError(t, err)
			for _, config := range []cluster.Config{{}, {Seed: new(uint64(1))}, {Seed: new(uint64(2))}} {
				// Under a seed a script's expectation may fail, which ends the run before it comes to rest.
				finished := false
				steps := cluster.Play(config, func(c *cluster.Cluster) {
					loaded.Scenario(c)
					finished = true
				}).Trace
				findings := audit.Judge(steps, finished).Findings
				assert.Equal(t, findings, audit.Judge(steps, finished).Findings)
				for _, f := range findings {
					assert.NotEmpty(t, f.Bug, "%+v", f)
				}
			}
		})
	}
}

func TestRestIsJudgedOnlyAtRest(t *testing.T) {
	b := newBuilder()
	assert.Empty(t, audit.Judge(b.steps, false).Findings)
	assert.Len(t, audit.Judge(b.steps, true).Findings, 1)
	assert.Empty(t, audit.Judge(nil, true).Findings)
}

func TestPanicsGroupByPlace(t *testing.T) {
	groupOf := func(value, function string) string {
		message := "panic: " + value + "\nruntime.panicmem\n\t/go/panic.go:1\nexample.com/my/" + function + "\n\t/src/a.go:2"
		return audit.Judge(trace.Trace{{N: 1, Kind: trace.Crash, Process: "driver",
			Failure: &trace.Failure{Code: "Panic", Message: message}}}, false).Findings[0].Group()
	}
	assert.Equal(t, "panic/driver/a panic in cloud.Attach", groupOf("vol-1", "cloud.Attach"))
	assert.Equal(t, groupOf("vol-1", "cloud.Attach"), groupOf("vol-2", "cloud.Attach"))
}

func TestUnchecked(t *testing.T) {
	assert.Empty(t, audit.Unchecked(play(t, running+"delete pod/web")))
	assert.Contains(t, audit.Unchecked(play(t, "driver --node-id one; "+running)), "multi-attach")

	b := newBuilder()
	b.attached()
	b.withoutEffects()
	silent := "driver test.csi.io does not report what its backend does to volumes"
	assert.Equal(t, map[string]string{
		"early-success": silent, "false-final-error": silent, "mount-leak": "driver test.csi.io got no Node calls",
	}, audit.Unchecked(b.steps))
}

func TestJudgeEnd(t *testing.T) {
	const lifecycle = running + "delete pod/web pvc/data; settle"
	reference := play(t, running)
	assert.Empty(t, audit.JudgeEnd(playWith(t, cluster.Config{Seed: new(uint64(1))},
		"fail attacher ControllerPublishVolume --reply; "+running), reference).Findings)
	assert.Empty(t, audit.JudgeEnd(play(t, lifecycle), reference).Findings, "the user did more")
	assert.Empty(t, audit.JudgeEnd(play(t, running+"node replace node-1; advance 10m"), reference).Findings, "a node went")
	assert.Empty(t, audit.JudgeEnd(play(t, "apply delayed.yaml data.yaml"), play(t, "apply class.yaml data.yaml")).Findings,
		"the class was another")
	assert.Empty(t, audit.JudgeEnd(play(t, "driver --capacity 1Mi; "+running), reference).Findings, "the claim rightly waits")

	good, bad := newBuilder(), newBuilder()
	good.bound()
	bad.call("CreateVolume", "Aborted")
	bad.call("CreateVolume", "Aborted")
	findings := audit.JudgeEnd(bad.steps, good.steps).Findings
	require.Equal(t, []string{"end-state driver"}, summarize(t, bad.steps, findings))
	assert.Contains(t, findings[0].Message, "pvc Bound: 0, not 1; pvc Pending: 1, not 0")

	removed := newBuilder()
	removed.bound()
	removed.remove("operator", "pvc", "data")
	removed.remove("operator", "pv", "pvc-1")
	assert.Equal(t, []string{"end-state operator"},
		summarize(t, removed.steps, audit.JudgeEnd(removed.steps, good.steps).Findings))
}

func BenchmarkAudit(b *testing.B) {
	for _, name := range []string{"lifecycle", "detach", "statefulset"} {
		b.Run(name, func(b *testing.B) {
			loaded, err := script.Load(name)
			require.NoError(b, err)
			steps := playScript(b, cluster.Config{}, loaded)
			b.ReportAllocs()
			for b.Loop() {
				audit.Judge(steps, true)
			}
			b.ReportMetric(float64(len(steps)), "steps")
		})
	}
}
