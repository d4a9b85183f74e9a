//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	claimFile = "../../scenarios/testdata/claim.yaml"
	podFile   = "../../scenarios/testdata/pod.yaml"
)

// piped is a file as a shell's <(cat FILE) gives it.
func piped(t *testing.T, file string) string {
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	out, in, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _ = out.Close() })
	_, err = in.Write(data)
	require.NoError(t, err)
	require.NoError(t, in.Close())
	return fmt.Sprint("/dev/fd/", out.Fd())
}

func TestSeveralFilesAreReadAsOne(t *testing.T) {
	for _, test := range []struct {
		arguments []string
		status    int
		says      string
	}{
		{[]string{"run", piped(t, claimFile), podFile}, exitPassed, "web +Running"},
		{[]string{"play", claimFile, podFile}, exitPassed, "(?s)create pvc/data.*create pod/web"},
		{[]string{"explore", claimFile, podFile, "--until-log=Attaching", "--out="}, exitFailed, "found the log line"},
		{[]string{"explore", claimFile, podFile, "--until-log=Attaching", "--out=", "--jobs=2"}, exitFailed, "found the log line"},
		{[]string{"explore", piped(t, claimFile), podFile, "--until-log=Attaching", "--out=", "--time=1m"}, exitFailed, "found the log line"},
		{[]string{"explore", piped(t, claimFile), podFile, "--jobs=2"}, exitBadInput, "can be read only once"},
		{[]string{"explore", claimFile, "-"}, exitBadInput, "cannot be given with other files"},
		{[]string{"serve", "--kubeconfig", filepath.Join(t.TempDir(), "k"), claimFile, "detach"}, exitBadInput, "detach is a script, and runs alone"},
	} {
		status, stdout, stderr := csisim("", test.arguments...)
		assert.Equal(t, test.status, status, "%s: %s", test.arguments, stderr)
		assert.Regexp(t, test.says, stdout+stderr, test.arguments)
	}
}
