package pasted

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/txtar"

	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/partial"
)

var update = flag.Bool("update", false, "rewrite the expected fields in testdata")

func read(t *testing.T, text string) *Paste {
	t.Helper()
	paste, err := Read(File{"in", []byte(text)})
	require.NoError(t, err)
	return paste
}

// fields gives the values of an object that are not zero, by their paths.
func fields(t *testing.T, object manifest.Object) map[string]string {
	t.Helper()
	var tree any
	require.NoError(t, json.Unmarshal(object.JSON, &tree))
	flat := map[string]string{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, child := range value {
				walk(path+"."+key, child)
			}
		case []any:
			for i, child := range value {
				walk(fmt.Sprintf("%s[%d]", path, i), child)
			}
		default:
			if text := fmt.Sprint(value); value != nil && (text != "" || strings.HasSuffix(path, partial.UsedByKey)) && text != "0" {
				flat[path[1:]] = text
			}
		}
	}
	walk("", tree)
	return flat
}

func title(object manifest.Object) string {
	named := referenceTo(object.Object)
	return strings.TrimSpace(named.kind + " " + strings.TrimPrefix(named.namespace+"/"+named.name, "/"))
}

func summary(t *testing.T, paste *Paste) string {
	t.Helper()
	var text strings.Builder
	for _, object := range paste.Objects {
		flat, heading := fields(t, object), title(object)
		if flat["kind"] == eventKind {
			heading = eventKind
		}
		fmt.Fprintln(&text, strings.TrimSpace(heading+" "+flat["metadata.annotations."+partial.FormKey]))
		for _, path := range slices.Sorted(maps.Keys(flat)) {
			if !slices.Contains([]string{"kind", "apiVersion", "metadata.name", "metadata.namespace", "metadata.annotations." + partial.FormKey}, path) {
				fmt.Fprintf(&text, "  %s %q\n", strings.TrimPrefix(path, "metadata.annotations."), flat[path])
			}
		}
	}
	for _, note := range paste.Notes {
		fmt.Fprintln(&text, note)
	}
	return text.String()
}

// Each archive has pairs of files: a text, and what is read from it.
func TestPastes(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txtar")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		require.NoError(t, err)
		for pair := range slices.Chunk(archive.Files, 2) {
			got := summary(t, read(t, string(pair[0].Data)))
			if *update {
				pair[1].Data = []byte(got)
			}
			assert.Equal(t, string(pair[1].Data), got, "%s: %s", path, pair[0].Name)
		}
		if *update {
			require.NoError(t, os.WriteFile(path, txtar.Format(archive), 0o644))
		}
	}
}

// printed gives what kubectl 1.34 printed for one state of a simulated cluster.
func printed(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "kubectl", name))
	require.NoError(t, err)
	return string(data)
}

var (
	index = regexp.MustCompile(`\[\d+\]`)
	// approximate matches the fields that are made from ages, and the marks of a partial object.
	approximate = regexp.MustCompile(`Timestamp$|csisim\.io/`)
)

func TestDescriptionsAndTablesAgreeWithYAML(t *testing.T) {
	whole := map[string][]string{}
	for _, object := range read(t, printed(t, "get.yaml")).Objects {
		for path, value := range fields(t, object) {
			key := referenceTo(object.Object).kind + "/" + referenceTo(object.Object).name
			whole[key] = append(whole[key], index.ReplaceAllString(path, "")+"="+value)
		}
	}
	// The tables of StatefulSets and CSINodes say nothing of volumes.
	for name, objects := range map[string]int{"describe.txt": 21, "get.txt": 16, "get-wide.txt": 16} {
		paste := read(t, printed(t, name))
		assert.Empty(t, paste.Notes, name)
		found := slices.DeleteFunc(paste.Objects, func(o manifest.Object) bool { return referenceTo(o.Object).kind == eventKind })
		assert.Len(t, found, objects, name)
		for _, object := range found {
			named := referenceTo(object.Object)
			for path, value := range fields(t, object) {
				if !approximate.MatchString(path) && value != "false" {
					assert.Contains(t, whole[named.kind+"/"+named.name], index.ReplaceAllString(path, "")+"="+value, "%s: %s", name, title(object))
				}
			}
		}
	}
}

func TestTablesOfEventsAgreeWithYAML(t *testing.T) {
	events := func(text string) (found []string) {
		for _, object := range read(t, text).Objects {
			if flat := fields(t, object); flat["kind"] == eventKind && flat["involvedObject.name"] != "" {
				found = append(found, strings.Join([]string{flat["involvedObject.kind"], flat["involvedObject.name"], flat["type"], flat["reason"], strings.TrimSpace(flat["message"])}, "|"))
			}
		}
		return found
	}
	want := events(printed(t, "events.yaml"))
	require.NotEmpty(t, want)
	tables := regexp.MustCompile(`(?m)^(?:NAMESPACE|LAST SEEN) .*\n`).Split(printed(t, "events.txt"), -1)[1:]
	for _, text := range append(tables, printed(t, "describe.txt")) {
		assert.ElementsMatch(t, want, events(text))
	}
}

func eachLine(change func(string) string) func(string) string {
	return func(text string) string {
		lines := strings.Split(text, "\n")
		for i := range lines {
			lines[i] = change(lines[i])
		}
		return strings.Join(lines, "\n")
	}
}

func asJSON(t *testing.T, text string) string {
	t.Helper()
	var items []json.RawMessage
	for _, object := range read(t, text).Objects {
		items = append(items, object.JSON)
	}
	data, err := json.MarshalIndent(map[string]any{"apiVersion": "v1", "kind": "List", "items": items}, "", "    ")
	require.NoError(t, err)
	return string(data) + "\n"
}

func TestTheWayOfPastingDoesNotMatter(t *testing.T) {
	texts := map[string]string{"get.json": asJSON(t, printed(t, "get.yaml"))}
	for _, name := range []string{"get.yaml", "events.yaml", "describe.txt", "get.txt", "get-wide.txt", "events.txt"} {
		texts[name] = printed(t, name)
	}
	for way, change := range map[string]func(string) string{
		"after a prompt":     func(text string) string { return "me@box:~$ k get all\n" + text + "me@box:~$ " },
		"fenced in prose":    func(text string) string { return "It hangs:\n```yaml\n" + text + "```\nAny idea?\n" },
		"fenced on its line": func(text string) string { return "```" + strings.TrimSpace(text) + "```" },
		"indented":           eachLine(func(l string) string { return "    " + l }),
		"quoted":             eachLine(func(l string) string { return "> > " + l }),
		"CRLF":               eachLine(func(l string) string { return l + "\r" }),
		"coloured":           eachLine(func(l string) string { return "\x1b[0;32m" + l + "\x1b[0m" }),
		"non-breaking":       strings.NewReplacer(" ", "\u00a0").Replace,
		"HTML": func(text string) string {
			return "<pre>" + strings.NewReplacer("<", "&lt;", ">", "&gt;").Replace(text) + "</pre>"
		},
		"after bad bytes": func(text string) string { return "caf\xe9\n" + text },
	} {
		for name, text := range texts {
			assert.Equal(t, summary(t, read(t, text)), summary(t, read(t, change(text))), "%s, %s", name, way)
		}
	}
}

const anchored = `apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: &meta
    name: a
    namespace: shop
    uid: u-1
  status: &status {phase: Pending}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {<<: *meta, name: b, uid: u-2}
  status: *status
`

func TestAliasesAreFollowedOrListed(t *testing.T) {
	fenced := read(t, "It hangs:\n```yaml\n"+anchored+"```\n")
	assert.Equal(t, summary(t, read(t, anchored)), summary(t, fenced))
	require.Len(t, fenced.Objects, 2)
	assert.Equal(t, "PersistentVolumeClaim shop/b", title(fenced.Objects[1]))
	assert.Equal(t, 13, fenced.Objects[1].Line)

	damaged := read(t, strings.Replace(anchored, "    uid: u-1", "    ...", 1))
	assert.Equal(t, "PersistentVolumeClaim shop/a", title(damaged.Objects[0]))
	assert.Contains(t, strings.Join(damaged.Notes, "\n"), "in:6: not read: anchors and aliases")
}

func TestAValueOfAnotherSpellingIsReadOrListed(t *testing.T) {
	const claim = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata:\n  uid: u-1\n  deletionTimestamp: %s\n" +
		"spec: {resources: {requests: {storage: %s}}}\nstatus: {phase: Bound}\n"
	for _, moment := range []string{"2025-03-01 08:00:00Z", "2025-03-01 08:00:00+00:00", "2025-03-01T09:00:00+0100"} {
		paste := read(t, fmt.Sprintf(claim, moment, "1Gi"))
		assert.Equal(t, "2025-03-01T08:00:00Z", fields(t, paste.Objects[0])["metadata.deletionTimestamp"], moment)
		assert.Empty(t, paste.Notes, moment)
	}
	assert.Equal(t, []string{"in:6: not read: storage cannot have this value, so the PersistentVolumeClaim counts as incomplete"},
		read(t, fmt.Sprintf(claim, "null", "10GB")).Notes)
	assert.Empty(t, read(t, fmt.Sprintf(claim, "null", "xxx")).Notes, "a placeholder is no mistake")
}

func TestTablesNeedNoAlignment(t *testing.T) {
	collapse := eachLine(func(l string) string { return strings.Join(strings.Fields(l), " ") })
	for _, name := range []string{"get.txt", "get-wide.txt"} {
		assert.Equal(t, summary(t, read(t, printed(t, name))), summary(t, read(t, collapse(printed(t, name)))), name)
	}
}

// An object may lose fields with its last lines, but must then say so.
func TestTruncatedYAMLIsMarked(t *testing.T) {
	state := func(text string) (value string, isWhole bool) {
		objects := read(t, "$ kubectl get all -o yaml\n- apiVersion"+text).Objects
		if len(objects) == 0 {
			return "", false
		}
		flat := fields(t, objects[0])
		return flat["status.phase"] + flat["status.attached"], flat["metadata.annotations."+partial.FormKey] == ""
	}
	for _, item := range strings.Split(printed(t, "get.yaml"), "\n- apiVersion")[1:] {
		want, isWhole := state(item)
		require.True(t, isWhole, item)
		lines := strings.SplitAfter(item, "\n")
		for end := range lines {
			if got, isWhole := state(strings.Join(lines[:end], "")); isWhole {
				assert.Equal(t, want, got, "%d lines of %s", end, item)
			}
		}
	}
}

func TestCredentialsAreStripped(t *testing.T) {
	paste := read(t, `$ kubectl describe sc
Name:            smb
IsDefaultClass:  No
Annotations:     kubectl.kubernetes.io/last-applied-configuration={"mountOptions":["password=in-options"]}
Parameters:      source=//files/share,adminPassword=in-parameters
MountOptions:
  password=in-options
$ kubectl get secret smb -o yaml
apiVersion: v1
kind: Secret
metadata: {name: smb}
data: {key: aW4tc2VjcmV0}
Name:       web
Namespace:  shop
Containers:
  web:
    Image:  web
    Environment:
      DB_PASSWORD:  in-environment
`)
	require.Len(t, paste.Objects, 3)
	for _, secret := range []string{"in-options", "in-parameters", "in-secret", "aW4tc2VjcmV0", "in-environment"} {
		assert.NotContains(t, summary(t, paste), secret)
		assert.NotContains(t, paste.Strip("login with "+secret+" failed"), secret)
	}
}

func TestLimits(t *testing.T) {
	for limit, text := range map[string]string{
		"32 MiB":      strings.Repeat("a", 32<<20+1),
		"gunzip":      "\x1f\x8b\x08",
		"more lines":  strings.Repeat("\n", maxEntries+1),
		"more fields": "$ cat\n{\"items\":[" + strings.Repeat("1,", maxEntries) + "1]}",
	} {
		_, err := Read(File{"in", []byte(text)})
		assert.ErrorContains(t, err, limit)
	}
	for _, text := range []string{
		"spec: " + strings.Repeat("[", 1<<20),
		"spec:\n" + strings.Repeat("- ", 1<<20),
		"$ x\nkind: PersistentVolume\nspec: {capacity: {storage: 1e999999999}}",
	} {
		assert.False(t, read(t, text).HasState)
	}
}

func FuzzRead(f *testing.F) {
	paths, _ := filepath.Glob("testdata/*.txtar")
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		require.NoError(f, err)
		for pair := range slices.Chunk(archive.Files, 2) {
			f.Add(string(pair[0].Data))
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, object := range read(t, text).Objects {
			assert.True(t, json.Valid(object.JSON))
			assert.NotNil(t, object.DeepCopyObject())
		}
	})
}
