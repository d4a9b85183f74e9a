package shell

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAShellReadsAQuotedWordBackAsItWas(t *testing.T) {
	bash, err := exec.LookPath("bash")
	if err != nil {
		t.Skip("there is no bash")
	}
	for _, word := range []string{"data", "", "a b", "it's", "$(echo x)", "`echo x`; echo y", "*", `{"a":null}`, "one\ntwo\x1b[2J'", "é\\"} {
		quoted := Quote(word)
		assert.NotRegexp(t, `[\x00-\x1f]`, quoted)
		got, err := exec.Command(bash, "-c", "printf '[%s]' "+quoted).Output()
		require.NoError(t, err)
		assert.Equal(t, "["+word+"]", string(got))
	}
}
