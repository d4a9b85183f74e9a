package manifest

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const claim = `apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
  labels:
    example.com/app: web
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 1Gi
`

const claimJSON = `{
	"apiVersion": "v1",
	"kind": "PersistentVolumeClaim",
	"metadata": {"name": "data", "labels": {"example.com/app": "web"}},
	"spec": {
		"accessModes": ["ReadWriteOnce"],
		"resources": {"requests": {"storage": "1Gi"}}
	}
}
`

func edit(text, from, to string) string { return strings.Replace(text, from, to, 1) }

func list(item string) string {
	return "apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(item, "\n", "\n  ")
}

func asUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func parse(t *testing.T, text string) []Object {
	t.Helper()
	objects, err := Parse([]byte(text), Source{File: "f"})
	require.NoError(t, err)
	return objects
}

func TestEveryFormGivesTheSameObject(t *testing.T) {
	want := parse(t, claim)[0]
	require.IsType(t, &corev1.PersistentVolumeClaim{}, want.Object)
	assert.EqualValues(t, 1<<30, want.Object.(*corev1.PersistentVolumeClaim).Spec.Resources.Requests.Storage().Value())
	assert.Equal(t, "PersistentVolumeClaim", want.GetObjectKind().GroupVersionKind().Kind)

	crlf := strings.ReplaceAll(claim, "\n", "\r\n")
	for name, test := range map[string]struct {
		text string
		line int
	}{
		"CRLF":              {crlf, 1},
		"CR":                {strings.ReplaceAll(claim, "\n", "\r"), 1},
		"byte-order marks":  {"\ufeff# one\n\ufeff---\n" + claim, 3},
		"PowerShell":        {asUTF16("\ufeff"+crlf, binary.LittleEndian), 1},
		"big-endian UTF-16": {asUTF16("\ufeff"+claim, binary.BigEndian), 1},
		"Helm":              {"---\n# Source: a.yaml\n---\n\n--- # b\n# Source: b.yaml\n" + claim + "---\nnull\n", 7},
		"directive":         {"%YAML 1.2\n---\n" + claim + "...\n", 3},
		"merge key":         {edit(claim, "  name: data", "  <<: [{name: data}, {name: other}]"), 1},
		"JSON":              {claimJSON, 1},
		"JSON escapes":      {edit(claimJSON, "/", `\/`), 1},
		"JSON with comment": {"# one\n" + claimJSON, 2},
		"flow style":        {strings.ReplaceAll(claimJSON, `"`, ""), 1},
		"List":              {list(claim), 4},
		"List in a List":    {list(list(claim)), 7},
		"server's list": {
			edit(list(edit(claim, "apiVersion: v1\nkind: PersistentVolumeClaim\n", "")), "List", "PersistentVolumeClaimList"), 4,
		},
	} {
		t.Run(name, func(t *testing.T) {
			objects := parse(t, test.text)
			require.Len(t, objects, 1)
			assert.Equal(t, want.Object, objects[0].Object)
			assert.JSONEq(t, claimJSON, string(objects[0].JSON))
			assert.Equal(t, test.line, objects[0].Line)
		})
	}
}

func TestConcatenatedJSON(t *testing.T) {
	objects := parse(t, claimJSON+claimJSON)
	require.Len(t, objects, 2)
	assert.Equal(t, 10, objects[1].Line)
	assert.Equal(t, 15, objects[1].LineOf("spec.accessModes[0]"))
}

func TestScalarsMeanWhatTheyMeanToKubectl(t *testing.T) {
	object := parse(t, "apiVersion: example.com/v1\nkind: Service\nmetadata: {name: a}\nspec: [yes, 'no', 0644, 2024-05-01, 9007199254740993]")[0]
	require.IsType(t, &unstructured.Unstructured{}, object.Object)
	assert.Equal(t, []any{true, "no", int64(0o644), "2024-05-01", int64(9007199254740993)},
		object.Object.(*unstructured.Unstructured).Object["spec"])
}

func TestDumpKeepsItsState(t *testing.T) {
	dump := edit(claim, "  name: data\n", `  name: data
  uid: 7c1f
  creationTimestamp: null
  deletionTimestamp: "2024-05-01T12:00:00Z"
  managedFields:
  - fieldsV1:
      f:spec:
        .: {}
    manager: kubectl
`) + "status:\n  phase: Bound\n"
	got := parse(t, list(dump)+"\nmetadata:\n  resourceVersion: \"\"\n")[0].Object.(*corev1.PersistentVolumeClaim)
	assert.Equal(t, corev1.ClaimBound, got.Status.Phase)
	assert.EqualValues(t, "7c1f", got.UID)
	assert.Equal(t, 2024, got.DeletionTimestamp.Year())
	assert.Len(t, got.ManagedFields, 1)
}

func TestLineOf(t *testing.T) {
	text := "# one\n---\n" + edit(claim, "labels:", "labels: &labels") + "  selector:\n    matchLabels:\n      <<: *labels\n"
	objects, err := Parse([]byte(text), Source{File: "f", Line: 100})
	require.NoError(t, err)
	for field, want := range map[string]int{
		"":                                 103,
		"status.phase":                     103,
		"metadata.labels[example.com/app]": 108,
		"spec.volumeMode":                  109,
		"spec.accessModes[7]":              110,
		"spec.accessModes[0]":              111,
		"spec.resources[storage]":          114,
		"spec.selector.matchLabels[example.com/app]": 108,
	} {
		assert.Equal(t, want, objects[0].LineOf(field), field)
	}
}

func TestLoad(t *testing.T) {
	folder := t.TempDir()
	_, err := Load(folder)
	require.ErrorContains(t, err, "no objects found")
	_, err = Load(filepath.Join(folder, "a.yml"))
	require.ErrorIs(t, err, os.ErrNotExist)

	for name, text := range map[string]string{"b.json": claimJSON, "a.yml": claim, "c.yaml": "# empty", "README.md": "Words."} {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	objects, err := Load(folder)
	require.NoError(t, err)
	require.Len(t, objects, 2)
	assert.Equal(t, filepath.Join(folder, "a.yml"), objects[0].File)
	assert.Equal(t, filepath.Join(folder, "b.json"), objects[1].File)

	objects, err = Load(filepath.Join(folder, "a.yml"))
	require.NoError(t, err)
	assert.Len(t, objects, 1)
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{claim, claimJSON + claimJSON, list(claim), "a: &a [1]\n<<: {b: *a}\n---\n'", "\xff\xfea\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		objects, err := Parse(data, Source{File: "f"})
		if err != nil {
			require.Regexp(t, `^f:[1-9]\d*: `, err.Error())
			return
		}
		for _, object := range objects {
			require.Positive(t, object.LineOf("metadata.name"))
			again, err := Parse(object.JSON, Source{File: "f"})
			require.NoError(t, err)
			require.Equal(t, object.Object, again[0].Object)
		}
	})
}
