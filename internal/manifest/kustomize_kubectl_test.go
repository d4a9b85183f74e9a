//go:build kubectl

package manifest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKubectlRendersAKustomization(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "kustomization.yaml"), []byte("resources: [map.yaml]\nnamePrefix: prod-\n"), 0o666))
	_, err := Load(folder)
	assert.ErrorContains(t, err, "map.yaml: no such file")

	require.NoError(t, os.WriteFile(filepath.Join(folder, "map.yaml"), []byte("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"), 0o666))
	objects, err := Load(folder)
	require.NoError(t, err)
	require.Len(t, objects, 1)
	assert.Contains(t, string(objects[0].JSON), `"prod-a"`)
}
