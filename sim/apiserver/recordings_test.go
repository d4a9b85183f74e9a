package apiserver_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/sim/apiserver"
)

// recordedCase is a conversation with a real API server; see testdata/README.md.
type recordedCase struct {
	Name  string
	Steps []recordedStep
}

type recordedStep struct {
	Method, Path, ContentType string
	Body, Response            json.RawMessage
	Status                    int
	Warnings                  []string
}

func TestAgreesWithRecordings(t *testing.T) {
	files, err := filepath.Glob("testdata/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		var cases []recordedCase
		require.NoError(t, json.Unmarshal(data, &cases), file)
		for _, recorded := range cases {
			t.Run(recorded.Name, func(t *testing.T) { synctest.Test(t, recorded.replay) })
		}
	}
}

func (c recordedCase) replay(t *testing.T) {
	server := apiserver.New()
	handler := server.Handler(server.Transport())
	var answers [][]byte
	theirs, ours := labeller{}, labeller{}
	for i, step := range c.Steps {
		var body []byte
		if string(step.Body) != "null" {
			body = []byte(substitute(t, string(step.Body), answers))
		}
		request := httptest.NewRequest(step.Method, substitute(t, step.Path, answers), bytes.NewReader(body))
		request.Header.Set("Content-Type", step.ContentType)
		request.Header.Set("User-Agent", "user")
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, request)
		answer := bytes.TrimSpace(reply.Body.Bytes())
		if strings.Contains(step.Path, "watch=true") && reply.Code == http.StatusOK {
			answer = fmt.Appendf(nil, "[%s]", bytes.ReplaceAll(answer, []byte("\n"), []byte(",")))
		}
		answers = append(answers, answer)

		where := fmt.Sprintf("step %d: %s %s", i, step.Method, step.Path)
		assert.Equal(t, step.Status, reply.Code, where)
		assert.Equal(t, step.Warnings, reply.Header().Values("Warning"), where)
		assert.Equal(t, theirs.comparable(t, step.Response), ours.comparable(t, answer), where)
		if strings.Contains(step.Path, "storageclasses") {
			time.Sleep(time.Second) // Creation times decide between default classes.
		}
	}
}

var reference = regexp.MustCompile(`\$(RV|UID)\((\d+)\)`)

// substitute replaces $RV(n) and $UID(n) with what step n returned.
func substitute(t *testing.T, text string, answers [][]byte) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		parts := reference.FindStringSubmatch(match)
		step, err := strconv.Atoi(parts[2])
		require.NoError(t, err)
		var answer struct {
			Metadata struct{ UID, ResourceVersion string }
		}
		require.NoError(t, json.Unmarshal(answers[step], &answer))
		if parts[1] == "UID" {
			return answer.Metadata.UID
		}
		return answer.Metadata.ResourceVersion
	})
}

// labeller numbers the values that differ from run to run in order of appearance, so that two
// runs agree only if the same values repeat and the same ones change.
type labeller map[string]int

var (
	uid           = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}`)
	quotedVersion = regexp.MustCompile(`(ResourceVersion in (record \(|object meta: )|resourceVersion\\":\\")\d+`)
	quotedManaged = regexp.MustCompile(`,\\"managedFields\\":\[.*?\]`)
	// Clocks read 2000 in a bubble and 2026 or later in the recordings. Bodies use the years between.
	serverTime = regexp.MustCompile(`(2000|202[6-9]|20[3-9]\d)-\d\d-\d\dT\d\d:\d\d:\d\dZ`)
)

func (l labeller) label(value string) string {
	if l[value] == 0 {
		l[value] = len(l) + 1
	}
	return fmt.Sprintf("<%d>", l[value])
}

func (l labeller) comparable(t *testing.T, answer []byte) string {
	var document any
	require.NoError(t, json.Unmarshal(answer, &document), "%s", answer)
	indented, err := json.MarshalIndent(l.walk(document), "", " ")
	require.NoError(t, err)
	return uid.ReplaceAllStringFunc(string(indented), l.label)
}

func (l labeller) walk(node any) any {
	switch node := node.(type) {
	case string:
		node = quotedManaged.ReplaceAllString(quotedVersion.ReplaceAllString(node, "$1"), "")
		return serverTime.ReplaceAllString(node, "<now>")
	case []any:
		for i := range node {
			node[i] = l.walk(node[i])
		}
	case map[string]any:
		if metadata, ok := node["metadata"].(map[string]any); ok {
			l.metadata(metadata, node["items"] != nil)
		}
		for key := range node {
			node[key] = l.walk(node[key])
		}
	}
	return node
}

func (l labeller) metadata(metadata map[string]any, ofList bool) {
	delete(metadata, "managedFields")
	if version, ok := metadata["resourceVersion"].(string); ok && ofList {
		metadata["resourceVersion"] = "<latest>" // The real server's own writes move it too.
	} else if ok {
		metadata["resourceVersion"] = l.label(version)
	}
	name, _ := metadata["name"].(string)
	if prefix, ok := metadata["generateName"].(string); ok && strings.HasPrefix(name, prefix[:min(len(prefix), 58)]) {
		metadata["name"] = name[:len(name)-5] + l.label(name)
	}
}
