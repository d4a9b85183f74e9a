package main

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/sim/trace"
)

func csisim(stdin string, arguments ...string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	status = execute(arguments, strings.NewReader(stdin), &out, &errs)
	return status, out.String(), errs.String()
}

func TestCommands(t *testing.T) {
	for _, test := range []struct {
		line, stdin string
		status      int
		says        string
	}{
		{"list", "", exitPassed, "(?m)^provisioning +A claim"},
		{"list leak", "", exitPassed, "(?s)^# The provisioner dies.*\n-- claim.yaml --\n"},
		{"list lesson-09", "", exitBadInput, `did you mean "lesson-09-finalizer-race"`},
		{"version", "", exitPassed, `external-attacher +v4\.\d+`},
		{"help script", "", exitPassed, "hold STEP"},
		{"run provisioning --logs resizer", "", exitPassed, "^resizer has no log"},
		{"run provisioning", "", exitPassed, "provisioner +CreateVolume"},
		{"run provisioning -v", "", exitPassed, "binder +sees"},
		{"run provisioning --logs provisioner", "", exitPassed, `^I0101 00:00:00\.\d{6} +1 \w+\.go:\d+\] "Connecting"`},
		{"run ../../scenarios/testdata/claim.yaml --seed 3", "", exitPassed, "Bound"},
		{"run -", "expect exists pvc/data", exitFailed, "FAIL: stdin:1: "},
		{"run -", "setle", exitBadInput, "stdin:1: unknown command"},
		{"run", "", exitBadInput, "usage: csisim run"},
		{"run detatch", "", exitBadInput, `did you mean "detach"`},
		{"run detach --sede 1", "", exitBadInput, `did you mean "--seed"`},
		{"run detach --logs atacher", "", exitBadInput, `did you mean "attacher"`},
		{"run detach --trace /no/such/folder/t", "", exitBadInput, "cannot write /no/such/folder/t"},
		{"run ../../scenarios/testdata/pod.yaml", "", exitFailed, `(?s)pod/web is Pending\n.*pvc/data does not exist`},
		{"run lesson-9", "", exitBadInput, `did you mean "lesson-09-finalizer-race"`},
		{"run finalizer-race", "", exitBadInput, `did you mean "lesson-09-finalizer-race"`},
		{"run leak --html --mermaid", "", exitBadInput, "--html needs a value"},
		{"run lesson-09-finalizer-race --mermaid", "", exitPassed, `why pv/disk: pv/disk`},
		{"run -", "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: a}, provisioner: a.b}", exitUndecided, "the driver a.b, which is replaced by a mock"},
		{"why pvc/data", "", exitBadInput, "csisim play FILE"},
		{"help nope", "", exitBadInput, `unknown command "nope"`},
		{"completion bsh", "", exitBadInput, `unknown command "bsh"`},
		{"rnu", "", exitBadInput, "Did you mean this"},
	} {
		status, stdout, stderr := csisim(test.stdin, strings.Fields(test.line)...)
		assert.Equal(t, test.status, status, "%s: %s", test.line, stderr)
		assert.Regexp(t, test.says, stdout+stderr, test.line)
	}
}

func TestAStallIsUndecided(t *testing.T) {
	exit, ok := errors.AsType[exitError](verdict(cluster.Result{Undecided: errors.New("the world stalled")}))
	require.True(t, ok)
	assert.Equal(t, exitUndecided, exit.status)
}

func TestTraceIsAStepALine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run.jsonl")
	status, _, stderr := csisim("", "run", "detach", "--trace", path)
	require.Equal(t, exitPassed, status, stderr)
	written, err := os.ReadFile(path)
	require.NoError(t, err)
	steps, err := trace.ReadJSON(bytes.NewReader(written))
	require.NoError(t, err)
	assert.Len(t, steps, bytes.Count(written, []byte("\n")))
	var again bytes.Buffer
	require.NoError(t, steps.WriteJSON(&again))
	assert.Equal(t, regexp.MustCompile(`,"sha256":"\w+"`).ReplaceAllString(string(written), ""), again.String())
}
