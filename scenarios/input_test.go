package scenarios_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/scenarios"
)

var mutatedScripts = flag.Int("mutations", 1000, "how many mutated scripts to parse")

func TestSeveralFilesAreOneScenario(t *testing.T) {
	loaded, err := scenarios.Load("testdata/pod.yaml", "testdata/claim.yaml")
	require.NoError(t, err)
	var story strings.Builder
	require.NoError(t, scenarios.Run(t, loaded.Scenario).Trace.WriteStory(&story, false))
	assert.Regexp(t, "web +Running", story.String())

	for _, other := range []string{"leak", "bundled/leak.txtar"} {
		_, err = scenarios.Load("testdata/pod.yaml", other)
		assert.ErrorContains(t, err, other+" is a script, and runs alone")
	}
	_, err = scenarios.Load("testdata/pod.yaml", "testdata/none.yaml")
	assert.ErrorContains(t, err, "testdata/none.yaml")
}

func TestGetAllHasNoStorage(t *testing.T) {
	var story strings.Builder
	require.NoError(t, play("apply claim.yaml pod.yaml\nget all\nget all,sc").Trace.WriteStory(&story, false))
	assert.Regexp(t, `get all\n.*READY.*\n +pod/web .*\n.*get all,sc\n(?s).*storageclass.storage.k8s.io/`, story.String())
}

func TestScriptsBeyondALimitAreRefused(t *testing.T) {
	assert.EqualError(t, play(strings.Repeat("step\n", 100_001)).BadInput, "testdata/s:100001: more commands than the limit of 100000")
	bomb := fmt.Sprintf("apply claim.yaml\npatch pvc/data -p '{a: &a %s, b: [%s]}'", strings.Repeat("x", 1<<16), strings.Repeat("*a,", 300))
	assert.ErrorContains(t, play(bomb).BadInput, "aliases expand beyond the limit of 16 MiB")
}

// checkScript requires that text be read, or refused with its line.
func checkScript(t *testing.T, text string) (read bool) {
	// These would read whatever the machine has there.
	if strings.Contains(text, "..") || strings.Contains(strings.NewReplacer("'", "", `"`, "", "=", " ", "-f", " ", "\t", " ").Replace(text), " /") {
		return false
	}
	var err error
	require.NotPanics(t, func() { _, err = scenarios.Parse("bundled/s", []byte(text)) }, "%q", text)
	if err != nil {
		assert.Regexp(t, `^bundled[^:]*:(\d+:)? \S`, err.Error(), "%q", text)
	}
	return err == nil
}

func bundledTexts(t testing.TB) (texts []string) {
	for _, name := range script.Bundled() {
		text, err := script.BundledText(name)
		require.NoError(t, err)
		texts = append(texts, string(text))
	}
	return texts
}

func FuzzParse(f *testing.F) {
	for _, text := range bundledTexts(f) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { checkScript(t, text) })
}

// This runs FuzzParse's check on single commands, without the build that go test -fuzz needs.
func TestMutatedCommands(t *testing.T) {
	var lines [][]string
	for _, text := range bundledTexts(t) {
		commands, _, _ := strings.Cut(text, "\n-- ")
		for line := range strings.Lines(commands) {
			if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
				lines = append(lines, words)
			}
		}
	}
	odd := []string{"", `""`, "-", "--", "-1", "0", "99999999999999999999", "a/", "a//b", "a/b/c/d", "*", "[", "(", "=", "{", ",", "--help", "--for=jsonpath={", "--for=condition==", "é"}
	verdicts := map[bool]int{}
	for seed := range *mutatedScripts {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		words := append([]string{}, lines[random.IntN(len(lines))]...)
		for range 1 + random.IntN(2) {
			from := odd
			if random.IntN(2) == 0 {
				from = lines[random.IntN(len(lines))]
			}
			words = append(words, "")
			words[random.IntN(len(words))] = from[random.IntN(len(from))]
		}
		verdicts[checkScript(t, strings.Join(words, " "))]++
	}
	assert.Len(t, verdicts, 2, "some should be read and some refused")
}
