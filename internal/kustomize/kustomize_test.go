package kustomize

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/manifest"
)

func TestKustomizations(t *testing.T) {
	manifest.Kustomize = Render
	t.Chdir(t.TempDir())
	write := func(path, text string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
	}
	namesIn := func(path string) (names []string) {
		objects, err := manifest.Load(path)
		require.NoError(t, err)
		for _, object := range objects {
			names = append(names, object.Object.(metav1.Object).GetName())
		}
		return names
	}
	write("app/base/kustomization.yaml", "resources: [map.yaml]\n")
	write("app/base/map.yaml", "apiVersion: v1\rkind: Secret\rmetadata: {name: b}\r---\rapiVersion: v1\rkind: ConfigMap\rmetadata: {name: a}\r")
	write("app/base/unused.yaml", "not: a manifest\n")
	write("app/plain.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: plain}\n")
	write("app/prod/kustomization.yml", "resources: [../base]\r\nnamePrefix: prod-\r\n")

	assert.Equal(t, []string{"b", "a"}, namesIn("app/base"))
	assert.Equal(t, []string{"prod-b", "prod-a"}, namesIn("app/prod/kustomization.yml"))
	assert.Equal(t, []string{"plain", "prod-b", "prod-a"}, namesIn("app"), "the base counts only as a part of its overlay")
	files, err := manifest.Files("app/prod")
	require.NoError(t, err)
	assert.Equal(t, "map.yaml", filepath.Base(files[len(files)-1]), "no output may replace a file of the base")

	write("app/test/kustomization.yaml", "resources: [../base]\n")
	_, err = manifest.Load("app")
	assert.ErrorContains(t, err, "are overlays of one base")
	write("app/test/kustomization.yaml", "resources: [../base]\nnamespace: a,b\nnamePrefix: x-\n")
	_, err = manifest.Load("app/test")
	assert.ErrorContains(t, err, "kustomize:")
	write("app/test/kustomization.yaml", "resources: [absent.yaml]\n")
	_, err = manifest.Load("app")
	assert.ErrorContains(t, err, filepath.Join("app", "test", "kustomization.yaml")+": kustomize:")
}

func TestAnUnreadableFileIsNamedWithItsLineAndTheCause(t *testing.T) {
	const kustomization = "resources: [map.yaml]\nsecretGenerator: [{name: login, envs: [login.env]}]\n"
	for _, test := range []struct{ file, text, want string }{
		{"kustomization.yaml", "```yaml\n" + kustomization + "```\n", `kustomization.yaml:1: invalid YAML: .* code fence`},
		{"map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata:\n\tname: a\n", `map.yaml:4: invalid YAML: .* a tab`},
		{"login.env", "user=me\npassword=hunter2\xe9\n", `login.env:2: [^[]* save the file as UTF-8$`},
		{"login.env", "\xff\xfea\x00=\x00b\x00", `login.env:1: [^[]* save the file as UTF-8$`},
	} {
		folder := t.TempDir()
		files := map[string]string{"kustomization.yaml": kustomization, "map.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"}
		files[test.file] = test.text
		for name, text := range files {
			require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o666))
		}
		_, _, err := Render(filepath.Join(folder, "kustomization.yaml"))
		require.Error(t, err)
		assert.Regexp(t, test.want, err.Error())
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
