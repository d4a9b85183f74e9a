package plane

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFindSaysWhatIsMissing(t *testing.T) {
	empty := t.TempDir()
	for _, variable := range []string{"PATH", "HOME", "XDG_CACHE_HOME", BinVariable} {
		t.Setenv(variable, empty)
	}
	_, err := Find(t.Context(), io.Discard)
	assert.ErrorContains(t, err, BinVariable+"="+empty)
	assert.ErrorContains(t, err, "etcd")

	t.Setenv(BinVariable, "")
	_, err = Find(t.Context(), io.Discard)
	assert.ErrorContains(t, err, "or install micromamba")
}
