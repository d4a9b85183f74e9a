package kubelets

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func recordings(t *testing.T) []string {
	files, err := filepath.Glob("testdata/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	return files
}

func TestTheModelAgreesWithTheRecordings(t *testing.T) {
	var out strings.Builder
	tally, err := compareFiles(recordings(t), &out)
	require.NoError(t, err)
	assert.True(t, tally.Passed(), "%s%s", &out, tally)
}

func TestABrokenRecordingIsCaught(t *testing.T) {
	for _, c := range []struct{ name, old, new, reported string }{
		{"a field", "readonly=true ", "", "readonly"},
		{"a path", "/globalmount", "/elsewhere", "staging_target_path"},
		{"a call", "NodeUnstageVolume OK", "NodeStageVolume OK", "calls for v"},
		{"an overlap", `"v1 NodeUnpublishVolume a, v1 NodeUnpublishVolume b"`, `"v1 NodeUnpublishVolume a"`, "in progress"},
		{"volumesInUse", `"volumesInUse": "v1"`, `"volumesInUse": "v2"`, "volumesInUse"},
		{"a pod", "Running ready", "Pending ContainerCreating", "  pod "},
		{"a claim", "NodeResizeInProgress", "NodeResizePending", "  claim v"},
		{"an Event", "FailedMount", "FailedAttachVolume", "event of"},
		{"an Event's text", "MountVolume.SetUp failed", "MountVolume.MountDevice failed", "event of"},
		{"a token", "seconds=600", "seconds=3600", "serviceAccount.tokens"},
	} {
		t.Run(c.name, func(t *testing.T) {
			for _, file := range recordings(t) {
				text, err := os.ReadFile(file)
				require.NoError(t, err)
				if !strings.Contains(string(text), c.old) {
					continue
				}
				broken := filepath.Join(t.TempDir(), "broken.json")
				require.NoError(t, os.WriteFile(broken, []byte(strings.Replace(string(text), c.old, c.new, 1)), 0o644))
				var out strings.Builder
				tally, err := compareFiles([]string{broken}, &out)
				require.NoError(t, err)
				assert.False(t, tally.Passed())
				assert.Contains(t, out.String(), c.reported)
				return
			}
			t.Errorf("no recording has %s", c.old)
		})
	}
}

func TestOnlyTheOrderOfPodsIsIgnored(t *testing.T) {
	s := sequence{Volumes: []volume{{Name: "v1"}}}
	calls := func(each ...string) observation {
		seen := observation{Calls: map[string][]call{}}
		for _, text := range each {
			seen.Calls["v1"] = append(seen.Calls["v1"], call{Call: text})
		}
		return seen
	}
	const staged, a, failed, b = stage + " OK", publish + " a OK", publish + " a Internal", publish + " b OK"
	assert.Empty(t, s.differences(calls(staged, failed, a, b), calls(staged, failed, b, a)))
	assert.NotEmpty(t, s.differences(calls(staged, failed, a), calls(staged, a, failed)))
	assert.NotEmpty(t, s.differences(calls(staged, a), calls(a, staged)))
}

func TestOnlyASecondRepublishIsIgnored(t *testing.T) {
	published, failed := call{Call: publish + " a OK"}, call{Call: publish + " a Internal"}
	assert.Len(t, oneRepublish([]call{published, published, published}), 2)
	assert.Len(t, oneRepublish([]call{published, published}), 2)
	assert.Len(t, oneRepublish([]call{failed, failed, failed}), 3)
}

func TestSequencesRepeatAndUseEveryActionAndFault(t *testing.T) {
	used := map[string]bool{}
	for seed := range uint64(300) {
		s := generate(seed)
		require.Equal(t, s, generate(seed))
		for _, action := range s.actions() {
			require.Regexp(t, actionSyntax, action)
			words := strings.Fields(action)
			used[words[0]], used[strings.Join(words[:min(len(words), 2)], " ")] = true, true
		}
	}
	for _, verb := range strings.Fields(`pod annotate reboot delete force-delete attach expand delete-claim heal release stop-kubelet start-kubelet
		restart-kubelet crash-plugin start-plugin delete-plugin-pod create-plugin-pod`) {
		assert.True(t, used[verb], verb)
	}
	for _, method := range []string{stage, publish, unpublish, unstage, expand} {
		assert.True(t, used["fail "+method] && used["hold "+method], method)
	}
	assert.True(t, used["fail "+capabilities] && used["fail "+nodeInfo])
}

func TestABadActionIsRefused(t *testing.T) {
	file := filepath.Join(t.TempDir(), "bad.json")
	require.NoError(t, os.WriteFile(file, []byte(`{"steps": [{"action": "heal"}, {"action": "pod a"}]}`), 0o644))
	_, err := load(file)
	assert.EqualError(t, err, file+`: step 2: "pod a" is not an action`)
}
