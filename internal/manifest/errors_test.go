package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/text"
)

func TestErrorsNameLineAndCause(t *testing.T) {
	header := func(apiVersion, kind string) string {
		return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: a}\n", apiVersion, kind)
	}
	bomb := "a0: &a0 [x, x]\n"
	for i := range 60 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for name, test := range map[string]struct {
		text  string
		line  int
		cause string
	}{
		"Latin-1":          {edit(claim, "web", "caf\xe9"), 6, "save the file as UTF-8"},
		"tab":              {edit(claim, "  resources", "\tresources"), 10, "indented with a tab"},
		"too little space": {edit(claim, "  resources", " resources"), 10, "check the indentation"},
		"too much space":   {edit(claim, "  labels", "   labels"), 5, "check the indentation"},
		"no colon":         {edit(claim, "kind:", "kind"), 2, `expected "key: value"`},
		"no space":         {edit(claim, "name: ", "name:"), 4, "a space after the colon"},
		"open quote":       {edit(claim, " data", ` "data`), 4, "a quote opens here"},
		"two open quotes":  {edit(edit(claim, " data", ` "data`), "1Gi", `"1Gi"`), 4, "a quote opens here"},
		"open bracket":     {edit(claim, "\n  - ", " ["), 8, "a bracket opens here"},
		"unknown anchor":   {edit(claim, "web", "*web"), 6, "unknown anchor"},
		"template":         {edit(claim, "web", "{{ .Values.app }}"), 6, "helm template"},
		"pasted spaces":    {edit(claim, "  resources", "\u00a0\u00a0resources"), 10, "non-breaking space"},
		"code fence":       {"```yaml\n" + claim + "```", 1, "remove the Markdown code fence"},
		"JSON comment":     {edit(claimJSON, "\t\"spec", "\t// a\n\t\"spec"), 5, "// comments"},
		"long JSON title":  {"// a\n" + claimJSON, 1, "// comments"},
		"JSON title":       {"// a\n{\"kind\": \"Pod\"}", 1, "// comments"},
		"JSON comma":       {claimJSON + edit(claimJSON, `Once"],`, `Once"]`), 16, "invalid JSON"},
		"JSON cut short":   {strings.TrimSuffix(claimJSON, "}\n"), 8, "unexpected end"},
		"JSON field":       {edit(claimJSON, "resources", "resource"), 7, `did you mean "resources"`},
		"JSON duplicate":   {edit(claimJSON, "resources", "accessModes"), 7, `duplicate key "accessModes"`},
		"no separator":     {claim + claim, 13, "is a --- line missing"},
		"duplicate key":    {claim + "  accessModes: []\n", 13, `duplicate key "accessModes", first on line `},
		"no object":        {"- a\n", 1, "found a list"},

		"no kind":          {edit(claim, "kind: PersistentVolumeClaim\n", ""), 1, "kind is missing"},
		"misspelt key":     {edit(claim, "kind", "Kind"), 2, `unknown field "Kind" (did you mean "kind"?)`},
		"misspelt kind":    {header("v1", "PersistantVolume"), 2, `did you mean "PersistentVolume"?`},
		"short kind":       {header("v1", "PVC"), 2, `did you mean "PersistentVolumeClaim"?`},
		"wrong group":      {header("v1", "StorageClass"), 1, `did you mean "storage.k8s.io/v1"?`},
		"misspelt group":   {header("storage.k8.io/v1", "StorageClass"), 1, `did you mean "storage.k8s.io/v1"?`},
		"core group":       {header("core/v1", "Pod"), 1, `did you mean "v1"?`},
		"removed version":  {header("storage.k8s.io/v1beta1", "CSIDriver"), 1, "use apiVersion: storage.k8s.io/v1"},
		"removed group":    {header("extensions/v1beta1", "Deployment"), 1, "use apiVersion: apps/v1"},
		"no name":          {edit(claim, "  name: data\n", ""), 3, "metadata.name is missing"},
		"custom, no name":  {edit(header("example.com/v1", "Widget"), "name", "naem"), 3, `did you mean "name"?`},
		"misspelt field":   {edit(claim, "accessModes", "accessMode"), 8, `unknown field "spec.accessMode" (did you mean "accessModes"?)`},
		"field in a List":  {list(edit(claim, "requests", "Requests")), 14, `did you mean "requests"?`},
		"indented too far": {claim + "    storageClassName: a\n", 13, "one level up, at spec.storageClassName"},
		"not indented":     {claim + "storageClassName: a\n", 13, "one level down, under spec"},
		"boolean":          {edit(claim, "web", "yes"), 6, "metadata.labels[example.com/app] must be a string, not the boolean true; put it in quotes"},
		"not a list":       {edit(claim, "\n  - ", " "), 8, "spec.accessModes must be a list"},
		"not a boolean":    {header("storage.k8s.io/v1", "StorageClass") + "allowVolumeExpansion: 'true'", 4, "must be true or false"},
		"quantity":         {edit(claim, "1Gi", "1GB"), 12, `must be a quantity such as 1Gi or 500M, not the string "1GB"`},
		"huge exponent":    {edit(claim, "1Gi", "'1e-999999999'"), 12, "an exponent of at most 999"},
		"endless digits":   {edit(claim, "1Gi", "'"+strings.Repeat("9", 1001)+"'"), 12, "at most 99 digits"},
		"base64":           {header("v1", "Secret") + "data:\n  key: pass word", 5, "data[key] must be base64"},

		"alias bomb":   {bomb, 17, "aliases expand beyond the limit"},
		"alias cycle":  {"a: &a\n  b: *a", 2, "inside its own anchor"},
		"deep nesting": {"a:\n  " + strings.Repeat("[", 200) + strings.Repeat("]", 200), 2, "deeper than the limit"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Parse([]byte(test.text), Source{File: "f"})
			require.ErrorContains(t, err, test.cause)
			assert.Regexp(t, fmt.Sprintf("^f:%d: ", test.line), err.Error())

			// The same, as the second document of a file in a script.
			_, err = Parse([]byte(claim+"---\n"+test.text), Source{File: "f", Line: 100})
			require.ErrorContains(t, err, test.cause)
			assert.Regexp(t, fmt.Sprintf("^f:%d: ", 113+test.line), err.Error())
		})
	}
}

func TestNothingAndTooMuch(t *testing.T) {
	at := Source{File: "f"}
	_, err := Parse([]byte("# empty\n---\n"), at)
	assert.EqualError(t, err, "f:1: no objects found")

	_, err = Parse(make([]byte, text.MaxSize+1), at)
	assert.EqualError(t, err, "f:1: the file is larger than the limit of 32 MiB")

	nearlyFull := reader{objects: make([]Object, maxObjects-1)}
	assert.EqualError(t, nearlyFull.read([]byte(claim+"---\n"+claim), at), "f:15: more objects than the limit of 100000")
	assert.EqualError(t, nearlyFull.read([]byte(claimJSON+claimJSON), at), "f:10: more objects than the limit of 100000")

	// The last line would be an error, if it were reached.
	_, err = Parse([]byte("items:\n"+strings.Repeat("- apiVersion: v1\n", maxObjects+1)+"'"), at)
	assert.EqualError(t, err, "f:100002: more objects than the limit of 100000")
}

func TestErrorsQuoteNoCredential(t *testing.T) {
	const (
		secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n"
		class  = "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: a}\n"
		pod    = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n containers:\n - env: "
	)
	for _, text := range []string{
		"4711", "PIN=4711", secret + "stringData: {pin: 4711}", secret + "stringData: pin=4711", secret + "stringData: {pin:4711}",
		secret + "stringData:\n pin: *4711", secret + "stringData: {pin: !!bool 4711}", secret + "stringData: {~: '4711'}", secret + "data: {pin: '4711!'}",
		secret + "stringData: {pin:4711, pin:4711}", `{"stringData": {"pin": 4711e999}}`,
		class + "mountOptions: password=4711", class + "parameters: {password: 4711}", class + "parameters: {password=4711}",
		pod + "[{name: A, value: 4711}]", pod + "[{name: A, value:4711}]", pod + "[{name: A, value: a,4711}]", pod + "[A=4711]",
	} {
		_, err := Parse([]byte(text), Source{File: "f"})
		require.Error(t, err, text)
		assert.NotContains(t, err.Error(), "4711", text)
	}
	_, err := PatchToJSON([]byte("{stringData: {pin: *4711}}"))
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "4711")
}

// Each text ends in a syntax error, which shows that it is refused before it is parsed.
func TestTooMuchIsRefusedUnparsed(t *testing.T) {
	for want, texts := range map[string][]string{
		"more fields and list items": {"[" + strings.Repeat("1,", maxEntries), strings.Repeat("- 1\n", maxEntries+1), strings.Repeat("a:\n", maxEntries+1)},
		"more documents":             {strings.Repeat("---\n", maxDocuments+1)},
		"more objects":               {strings.Repeat("{}", maxObjects+2)},
	} {
		for _, text := range texts {
			_, err := Parse([]byte(text+"'"), Source{File: "f"})
			assert.ErrorContains(t, err, want)
		}
	}
}

func TestAnObjectOrAPatchMayBeNoLargerThanARequest(t *testing.T) {
	large := strings.Repeat("x", maxObjectSize)
	_, err := Parse([]byte(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": "`+large+`"}}`), Source{File: "f"})
	require.ErrorContains(t, err, "f:1: the object is larger than the limit of 3 MiB")
	_, err = PatchToJSON([]byte("a: " + large))
	assert.ErrorContains(t, err, "larger than the limit of 3 MiB")
}

func TestALongListIsReadInBatches(t *testing.T) {
	// Commas count as entries even in a comment, which makes a long document that is quick to parse.
	item := "- apiVersion: v1\n  kind: Namespace\n  # " + strings.Repeat(",", maxDocumentEntries/10) + "\n  metadata: {name: a}\n"
	long := func(items string) []byte { return []byte("apiVersion: v1\nitems:\n" + items + "kind: List\n") }
	objects, err := Parse(long(strings.Repeat(item, 20)), Source{File: "f"})
	require.NoError(t, err)
	require.Len(t, objects, 20)
	assert.Equal(t, 3+19*4, objects[19].Line)

	_, err = Parse(long(strings.Repeat(item, 19)+edit(item, "name:", "naem:")), Source{File: "f"})
	require.ErrorContains(t, err, fmt.Sprintf(`f:%d: unknown field "metadata.naem"`, 2+20*4))
	_, err = Parse([]byte(strings.Repeat(item, 20)), Source{File: "f"})
	assert.ErrorContains(t, err, "the limit of 400000 for a YAML document")
}
