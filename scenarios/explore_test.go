package scenarios_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/internal/campaign"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/explore"
)

func TestASubjectsDigestFollowsTheFilesThatWereRead(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "script"), []byte("apply map.yaml"), 0o600))
	for _, name := range []string{folder, filepath.Join(folder, "script")} {
		digestWith := func(object string) string {
			require.NoError(t, os.WriteFile(filepath.Join(folder, "map.yaml"), []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: "+object+"}}"), 0o600))
			loaded, err := scenarios.Load(name)
			require.NoError(t, err)
			return loaded.Subject().Digest()
		}
		first := digestWith("a")
		assert.NotEqual(t, first, digestWith("b"), name)
		assert.Equal(t, first, digestWith("a"), name)
	}
}

// spy is a test whose failures are the subject.
type spy struct {
	testing.TB
	said   strings.Builder
	failed bool
}

func (s *spy) Log(args ...any)                   { fmt.Fprintln(&s.said, args...) }
func (s *spy) Logf(format string, args ...any)   { s.Log(fmt.Sprintf(format, args...)) }
func (s *spy) Error(args ...any)                 { s.failed = true; s.Log(args...) }
func (s *spy) Errorf(format string, args ...any) { s.Error(fmt.Sprintf(format, args...)) }

func searchScript(t *testing.T, text string, runs int, options ...scenarios.Option) *explore.Report {
	loaded, err := scenarios.Parse("testdata/s", []byte(text))
	require.NoError(t, err)
	report, err := campaign.Campaign{Subject: loaded.Subject(options...), Seed: 1, Runs: runs}.Run(t.Context())
	require.NoError(t, err)
	return report
}

func failing(report *explore.Report) []explore.Finding {
	return slices.DeleteFunc(slices.Clone(report.Findings), func(f explore.Finding) bool { return !f.Fails })
}

func TestExploreAClaim(t *testing.T) {
	report := scenarios.Explore(t, func(c *scenarios.Cluster) {
		c.ApplyFile("testdata/claim.yaml")
		c.Settle()
		assertions.ClaimBound(c, "default/data")
		c.Delete("pvc/data")
		c.Wait(time.Minute, func() { assertions.Gone(c, "pv") })
	}, scenarios.Runs(40))
	assert.Positive(t, report.Faults["crash"])
	assert.Less(t, report.Inapplicable, 4)
}

func FuzzAClaim(f *testing.F) {
	scenarios.Fuzz(f, func(c *scenarios.Cluster) {
		c.ApplyFile("testdata/claim.yaml")
		c.Delete("pvc/data")
	})
}

func TestAFailureInGoIsSavedAndRerun(t *testing.T) {
	manifests := testdata(t, "claim.yaml")
	t.Chdir(t.TempDir())
	calls := 1
	scenario := func(c *scenarios.Cluster) {
		c.Apply(manifests)
		_, err := c.Client().CoreV1().Secrets("default").Create(context.Background(),
			&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "key"}, StringData: map[string]string{"password": "hunter2"}}, metav1.CreateOptions{})
		require.NoError(c, err)
		c.Settle()
		if calls > 0 {
			assertions.Called(c, "CreateVolume", calls)
		}
	}
	first := &spy{TB: t}
	scenarios.Explore(first, scenario, scenarios.Runs(30))
	require.True(t, first.failed)
	assert.Contains(t, first.said.String(), "go test -run '^TestAFailureInGoIsSavedAndRerun$'")
	files, err := filepath.Glob("testdata/csisim/" + t.Name() + "/*.txtar")
	require.NoError(t, err)
	require.Len(t, files, 1, "%s", &first.said)
	text, err := os.ReadFile(files[0])
	require.NoError(t, err)
	assert.NotRegexp(t, "hunter2|aHVudGVyMg", string(text))

	second := &spy{TB: t}
	assert.Nil(t, scenarios.Explore(second, scenario, scenarios.Runs(30)), "the search is left out")
	assert.Contains(t, second.said.String(), "still fails")

	calls = 0
	assert.NotNil(t, scenarios.Explore(t, scenario, scenarios.Runs(2)))

	// The scenario no longer does what the script names.
	changed := &spy{TB: t}
	scenarios.Explore(changed, func(c *scenarios.Cluster) {
		c.AddNode("node-3")
		assertions.Exists(c, "node/node-1")
	}, scenarios.Runs(1))
	assert.False(t, changed.failed)
	assert.Regexp(t, `undecided: .*\.txtar:\d+: the scenario does not write sc/standard here`, changed.said.String())
}

func TestChecksOfOnesOwn(t *testing.T) {
	none := func(c *scenarios.Cluster, kind string) func() error {
		return func() error {
			if objects, _ := c.Objects(kind); len(objects) > 0 {
				return errors.New("there is a " + kind)
			}
			return nil
		}
	}
	result := scenarios.Play(func(c *scenarios.Cluster) {
		c.Always("never-a-volume", none(c, "pv"))
		c.Always("never-a-pod", none(c, "pod"))
		c.AtRest("no-volume-left", none(c, "pv"))
		c.AtRest("no-class-left", none(c, "sc"))
		c.ApplyFile("testdata/claim.yaml")
		c.Settle()
		c.Delete("pvc/data")
	})
	require.Len(t, result.Failures, 2)
	assert.Regexp(t, `(?s)^never-a-volume \(blame: provisioner\): there is a pv\n.*create pv/`, result.Failures[0])
	assert.Contains(t, result.Failures[1], "no-class-left")
	assert.ErrorContains(t, scenarios.Play(func(c *scenarios.Cluster) { c.Always("stuck", nil) }).BadInput, "a name of its own")
}

func TestAFailedExpectationBecomesAScriptThatFails(t *testing.T) {
	// The claim binds to the static volume only if the binder hears of that in time.
	const static = `
-- pv.yaml --
apiVersion: v1
kind: PersistentVolume
metadata: {name: static}
spec: {storageClassName: standard, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: mock.csi.io, volumeHandle: disk}}
`
	report := searchScript(t, "apply pv.yaml claim.yaml\nexpect field pvc/data .spec.volumeName static\n"+static, 200, scenarios.NoFaults())
	found := failing(report)
	require.Len(t, found, 1)
	require.Empty(t, found[0].Problem)
	assert.Equal(t, "expectation", found[0].Check)
	result := play(string(found[0].Script))
	require.Len(t, result.Failures, 1, "%s", found[0].Script)
	assert.Contains(t, result.Failures[0], "static")
}

func TestExpectFinding(t *testing.T) {
	const text = "apply claim.yaml\ndelete pvc/data\nexpect finding %s\n"
	assert.Equal(t, explore.Passed, searchScript(t, fmt.Sprintf(text, "repeated-call"), 20).Verdict())
	assert.Equal(t, explore.Failed, searchScript(t, fmt.Sprintf(text, "mount-leak"), 5).Verdict())
	assert.Equal(t, []string{"testdata/s:3: the run has no volume-leak finding"}, play(fmt.Sprintf(text, "volume-leak")).Failures)
	assert.ErrorContains(t, play(fmt.Sprintf(text, "volume-leek")).BadInput, `did you mean "volume-leak"`)
}

func TestASavedFailureThatNoLongerAppliesIsUndecided(t *testing.T) {
	result := play("apply claim.yaml\nsettle\nstep attacher patch pv\n-- versions --\nexternal-attacher v0.0.1\n")
	assert.Empty(t, result.Failures)
	assert.ErrorContains(t, result.Undecided, `testdata/s:3: no step "attacher patch pv" is waiting`)
	assert.ErrorContains(t, result.Undecided, "saved with external-attacher v0.0.1")
	assert.ErrorContains(t, play("hold attacher pach pv\n-- versions --\ngo 1\n").BadInput, `did you mean "patch"`)
}

func TestAMistakeInTheScenarioEndsTheSearch(t *testing.T) {
	for _, line := range []string{"delete pvc/dta", "hold attacher patch va", "crash provisoner"} {
		loaded, err := scenarios.Parse("testdata/s", []byte("apply claim.yaml\n"+line+"\nsettle\n"))
		require.NoError(t, err)
		assert.ErrorContains(t, loaded.Subject().Run(sim.Seeded(1)).BadInput, "testdata/s:2: ", line)
	}
}

func TestBundledScenariosPassWhenExplored(t *testing.T) {
	for _, name := range script.Bundled() {
		t.Run(name, func(t *testing.T) {
			loaded, err := scenarios.Load(name)
			require.NoError(t, err)
			report, err := campaign.Campaign{Subject: loaded.Subject(), Seed: 1, Runs: int(*seeds), ReplayAll: true}.Run(t.Context())
			require.NoError(t, err)
			assert.Empty(t, failing(report))
			assert.Empty(t, report.Troubles)
			assert.Empty(t, loaded.Subject().Run(sim.Replay(nil)).Inapplicable, "the plain order can follow the scenario")
		})
	}
}

func TestGeneratedWorkloadsRepeatAndReachManyKindsOfFault(t *testing.T) {
	runs := 150
	if testing.Short() {
		runs = 10
	}
	report, err := campaign.Campaign{Subject: generated(t), Seed: 1, Runs: runs, ReplayAll: true}.Run(t.Context())
	require.NoError(t, err)
	assert.Empty(t, failing(report))
	assert.Empty(t, report.Troubles)
	if !testing.Short() {
		assert.GreaterOrEqual(t, len(report.Faults), 15, "%v", report.Faults)
	}
}

func generated(t testing.TB, themes ...string) search.Subject {
	subject, err := search.Generated(themes, search.Options{})
	require.NoError(t, err)
	return subject
}
