package scenarios_test

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/version"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim/trace"
)

func runBundled(t testing.TB, name string, options ...scenarios.Option) trace.Trace {
	t.Helper()
	script, err := scenarios.Load(name)
	require.NoError(t, err)
	result := scenarios.Run(t, script.Scenario, options...)
	require.Empty(t, result.Leaked)
	return result.Trace
}

var (
	structuredMessage = regexp.MustCompile(`^"[^"]*"`)
	plainMessage      = regexp.MustCompile(`^[a-zA-Z]+:? \w+ \w+`)
	telling           = regexp.MustCompile(`method="[^"]*"|reason="\w+"|code = \w+ desc = [\w ]+|no new finalizers.*\}|Status:PersistentVolumeStatus\{Phase:\w+`)
)

// gist keeps of a log line what must be the same here as in the real cluster: its message,
// and its method, error, Event reason or phase.
func gist(text string) string {
	message := structuredMessage.FindString(text)
	if message == "" {
		message = plainMessage.FindString(text)
	}
	return strings.TrimSpace(message + " " + telling.FindString(text))
}

func realLog(t *testing.T, name string) (lines []string) {
	data, err := os.ReadFile("testdata/" + name + ".log")
	require.NoError(t, err)
	for line := range strings.Lines(string(data)) {
		_, text, _ := strings.Cut(strings.TrimSpace(line), "] ")
		lines = append(lines, text)
	}
	return lines
}

func gists(lines []string) []string {
	lines = slices.Clone(lines)
	for i, line := range lines {
		lines[i] = gist(line)
	}
	return lines
}

func simulatedLog(steps trace.Trace, process string) (lines []string) {
	for _, line := range steps.Logs(process) {
		lines = append(lines, line.Text)
	}
	return lines
}

func assertInOrder(t *testing.T, want, got []string) {
	t.Helper()
	rest := got
	for i, line := range want {
		at := slices.Index(rest, line)
		require.GreaterOrEqual(t, at, 0, "message %d, %s, is missing or early in:\n%s", i+1, line, strings.Join(got, "\n"))
		rest = rest[at+1:]
	}
}

func TestProvisioningSaysWhatTheRealLogSays(t *testing.T) {
	steps := runBundled(t, "provisioning")
	logged, simulated := realLog(t, "provisioning"), simulatedLog(steps, "provisioner")
	assertInOrder(t, gists(slices.Concat(logged[6:17], logged[43:63])), gists(simulated))

	// Requests are compared in the log's own encoding, in which enums are numbers.
	_, quoted, _ := strings.Cut(logged[45], "request=")
	want, err := strconv.Unquote(quoted)
	require.NoError(t, err)
	var phases []corev1.PersistentVolumePhase
	var volume *corev1.PersistentVolume
	for _, step := range steps {
		if request, ok := step.Request.(*csi.CreateVolumeRequest); ok {
			got, err := json.Marshal(request)
			require.NoError(t, err)
			assert.JSONEq(t, strings.Replace(want, "pvc-09a53d4b-9c54-493f-98dd-fe420c00f5c5", request.Name, 1), string(got))
		}
		for _, change := range step.Changes {
			if stored, ok := change.After.(*corev1.PersistentVolume); ok {
				volume, phases = stored, append(phases, stored.Status.Phase)
			}
		}
	}
	require.Equal(t, []corev1.PersistentVolumePhase{corev1.VolumePending, corev1.VolumeBound}, phases)
	assert.Equal(t, []string{"external-provisioner.volume.kubernetes.io/finalizer", "kubernetes.io/pv-protection"}, volume.Finalizers)
	assert.Equal(t, map[string]string{
		"pv.kubernetes.io/provisioned-by":                            "mock.csi.io",
		"volume.kubernetes.io/provisioner-deletion-secret-name":      "",
		"volume.kubernetes.io/provisioner-deletion-secret-namespace": "",
	}, volume.Annotations)
	assert.Contains(t, logged[57], "NodeAffinity:"+volume.Spec.NodeAffinity.String())
}

func TestDetachSaysWhatTheRealLogSays(t *testing.T) {
	want, got := gists(realLog(t, "detach")), gists(simulatedLog(runBundled(t, "detach"), "attacher"))
	require.Len(t, want, 42)
	// Since v4.8.1 the attacher removes its finalizer first.
	want = slices.Concat(want[:21], want[22:26], want[21:22], want[26:])

	if attacherVersion(t) != "v4.11.0" {
		assert.NotContains(t, strings.Join(got, "\n"), "no new finalizers", "v4.12.0 fixed the race")
		want = append(want[:31:31], want[39])
	}
	assertInOrder(t, want, got)
}

func attacherVersion(t *testing.T) string {
	for _, part := range version.All() {
		if part.Name == "external-attacher" {
			return part.Version
		}
	}
	t.Fatal("the test binary does not say which attacher it has")
	return ""
}
