package manifest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestACachedFileIsParsedAgainOnlyOnceItHasChanged(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config.yaml")
	load := func(name string) *corev1.ConfigMap {
		require.NoError(t, os.WriteFile(file, []byte("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: "+name+"}\n"), 0o600))
		objects, err := LoadCached(file)
		require.NoError(t, err)
		return objects[0].Object.(*corev1.ConfigMap)
	}
	first := load("one")
	assert.Same(t, first, load("one"))
	assert.Equal(t, "two", load("two").Name)
}

func TestACachedErrorNamesItsOwnPlace(t *testing.T) {
	for place, at := range map[string]Source{"a:1: ": {File: "a"}, "b:1: ": {File: "b"}, "b:8: ": {File: "b", Line: 7}} {
		_, err := ParseCached([]byte("kind: Pod\n"), at)
		assert.ErrorContains(t, err, place)
	}
}
