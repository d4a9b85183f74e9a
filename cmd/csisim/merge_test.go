package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestMerge(t *testing.T) {
	t.Chdir(t.TempDir())
	files := map[string]string{"cut.json": "{\n\"runs\": 3,\n", "other.json": "{}", "typed.json": "{\n\"runs\": \"3\"}", "empty.json": ""}
	for _, kind := range []string{"known", "leaks"} {
		for index := range 2 {
			_, files[fmt.Sprint(kind, index)], _ = csisim("toy "+kind, "explore", "-", "--json", "--shard", fmt.Sprint(index, "/2"))
		}
	}
	for name, text := range files {
		require.NoError(t, os.WriteFile(name, []byte(text), 0o644))
	}
	for _, test := range []struct {
		line   string
		status int
		says   string
	}{
		{"known0 known1", exitPassed, "PASS: 200 runs"},
		{"leaks0 leaks1", exitFailed, "Repeat: csisim run csisim-findings/volume-leak-forgot-it"},
		{"leaks1 leaks0 --json", exitFailed, `^{\s+"verdict": "FAIL",\s+"runs": 200`},
		{"known1", exitUndecided, "shard 0/2 is missing"},
		{"known0 known0", exitBadInput, "known0: shard 0/2 of seed 1 repeats"},
		{"cut.json", exitBadInput, "cut.json:3: not a report"},
		{"typed.json", exitBadInput, "typed.json:2: not a report"},
		{"other.json", exitBadInput, `other.json:1: .* needs "runs"`},
		{"empty.json", exitBadInput, "empty.json:1: the file is empty"},
		{"absent.json", exitBadInput, "absent.json: no such file"},
		{"known0 known1 --junit out.xml", exitBadInput, "known0 is not one"},
		{"", exitBadInput, "usage: csisim merge"},
	} {
		status, stdout, stderr := csisim("", strings.Fields("merge "+test.line)...)
		assert.Equal(t, test.status, status, "%s: %s", test.line, stderr)
		assert.Regexp(t, test.says, stdout+stderr, test.line)
	}
}

// parseExample parses the csisim command of a shell line, in which every variable is value.
func parseExample(t *testing.T, line string, value int) *cobra.Command {
	t.Helper()
	_, line, _ = strings.Cut(os.Expand(line, func(string) string { return fmt.Sprint(value) }), "csisim ")
	line, _, _ = strings.Cut(line, ">")
	root := &cobra.Command{}
	root.AddCommand(exploreCommand(), mergeCommand())
	command, arguments, err := root.Find(strings.Fields(line))
	require.NoError(t, err)
	require.NoError(t, command.ParseFlags(arguments))
	require.Len(t, command.Flags().Args(), 1)
	return command
}

func assertShard(t *testing.T, line string, index, of int) {
	t.Helper()
	assert.Equal(t, fmt.Sprint(index, "/", of), parseExample(t, line, index).Flag("shard").Value.String())
}

func TestTheJobExample(t *testing.T) {
	data, err := os.ReadFile("../../examples/shards/job.yaml")
	require.NoError(t, err)
	first, second, _ := strings.Cut(string(data), "\n---\n")
	var claim corev1.PersistentVolumeClaim
	var job batchv1.Job
	require.NoError(t, yaml.UnmarshalStrict([]byte(first), &claim))
	require.NoError(t, yaml.UnmarshalStrict([]byte(second), &job))
	pod := job.Spec.Template.Spec
	assert.Equal(t, batchv1.IndexedCompletion, *job.Spec.CompletionMode)
	assert.Equal(t, claim.Name, pod.Volumes[0].PersistentVolumeClaim.ClaimName)
	assertShard(t, pod.Containers[0].Command[2], 3, int(*job.Spec.Completions))
}

func TestTheWorkflowExample(t *testing.T) {
	data, err := os.ReadFile("../../examples/shards/github-actions.yaml")
	require.NoError(t, err)
	var workflow struct {
		Jobs map[string]struct {
			Strategy struct{ Matrix struct{ Shard []int } }
			Steps    []struct{ Run string }
		}
	}
	require.NoError(t, yaml.Unmarshal(data, &workflow))
	line := func(job string) string {
		for _, step := range workflow.Jobs[job].Steps {
			if strings.Contains(step.Run, "csisim ") {
				return step.Run
			}
		}
		return ""
	}
	shards := workflow.Jobs["explore"].Strategy.Matrix.Shard
	require.NotEmpty(t, shards)
	for index, shard := range shards {
		assert.Equal(t, index, shard)
		assertShard(t, line("explore"), shard, len(shards))
	}
	assert.Equal(t, "merge", parseExample(t, line("merge"), 0).Name())
}
