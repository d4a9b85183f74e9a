package requests

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/sim/apiserver"
)

// step is a request with its answer, in the form of sim/apiserver's recorded cases.
type step struct {
	Method      string          `json:"method"`
	Path        string          `json:"path"`
	ContentType string          `json:"contentType"`
	Body        json.RawMessage `json:"body"`
	Status      int             `json:"status"`
	Response    object          `json:"response"`
	Warnings    []string        `json:"warnings,omitempty"`

	// managed is the managedFields that were taken out of Response.
	managed string
}

func (s step) aboutSnapshots() bool {
	return strings.HasPrefix(s.Path, "/apis/snapshot.storage.k8s.io/")
}

// Server is where requests go.
type Server struct {
	Client *http.Client
	URL    string
}

// inProcess is a RoundTripper that needs no socket.
type inProcess struct{ http.Handler }

func (h inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	h.ServeHTTP(recorder, request)
	return recorder.Result(), nil
}

func simulatedServer() Server {
	server := apiserver.New()
	return Server{Client: &http.Client{Transport: inProcess{server.Handler(server.Transport())}}}
}

// side is one server's half of a sequence.
type side struct {
	Server
	steps []step
	// labels numbers UIDs and resourceVersions in order of appearance, so that the sides agree
	// only if the same ones repeat and the same ones change.
	labels map[string]int
}

var reference = regexp.MustCompile(`\$(RV|UID)\((\d+)\)`)

// referent splits a reference such as $RV(3).
func referent(match string) (what string, index int) {
	parts := reference.FindStringSubmatch(match)
	index, _ = strconv.Atoi(parts[2]) // The pattern allows only digits.
	return parts[1], index
}

func (s *side) send(ctx context.Context, request step) (step, error) {
	body := reference.ReplaceAllStringFunc(string(request.Body), func(match string) string {
		what, index := referent(match)
		answer := unstructured.Unstructured{Object: s.steps[index].Response}
		if what == "UID" {
			return string(answer.GetUID())
		}
		return answer.GetResourceVersion()
	})
	sent, err := http.NewRequestWithContext(ctx, request.Method, s.URL+request.Path, strings.NewReader(body))
	if err != nil {
		return step{}, err
	}
	sent.Header.Set("Content-Type", request.ContentType)
	sent.Header.Set("User-Agent", "user")
	reply, err := s.Client.Do(sent)
	if err != nil {
		return step{}, err
	}
	defer func() { _ = reply.Body.Close() }()
	answer, err := io.ReadAll(reply.Body)
	if err != nil {
		return step{}, err
	}
	if err := json.Unmarshal(answer, &request.Response); err != nil {
		return step{}, fmt.Errorf("%s %s answered %q: %w", request.Method, request.Path, answer, err)
	}
	request.Status, request.Warnings = reply.StatusCode, reply.Header.Values("Warning")
	managed, _, _ := unstructured.NestedFieldNoCopy(request.Response, "metadata", "managedFields")
	request.managed = fmt.Sprint(managed)
	unstructured.RemoveNestedField(request.Response, "metadata", "managedFields")
	if items, ok := request.Response["items"].([]any); ok {
		for _, item := range items {
			unstructured.RemoveNestedField(item.(object), "metadata", "managedFields")
		}
	}
	s.steps = append(s.steps, request)
	return request, nil
}

var (
	uid           = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	quotedVersion = regexp.MustCompile(`(ResourceVersion in (record \(|the precondition \(|precondition: |object meta: )|resourceVersion:|resourceVersion\\?":\\?")\d+`)
	quotedManaged = regexp.MustCompile(`,\\?"managedFields\\?":\[.*?\]`)
	// Requests use times before 2026, so later ones come from a server's clock.
	serverTime = regexp.MustCompile(`20(2[6-9]|[3-9]\d)-\d\d-\d\dT\d\d:\d\d:\d\dZ`)
)

// facts is an answer without what must differ between two servers.
func (s *side) facts(answer step) compare.Facts {
	facts := compare.Facts{"status": strconv.Itoa(answer.Status), "warnings": strings.Join(answer.Warnings, "; ")}
	// The real server lists the conflicts of an apply, and the broken rules of a custom resource, in map order.
	brokeRules := answer.Status == http.StatusUnprocessableEntity && answer.aboutSnapshots()
	causes, _, _ := unstructured.NestedFieldNoCopy(answer.Response, "details", "causes")
	if causes, ok := causes.([]any); ok && (answer.Status == http.StatusConflict || brokeRules) {
		slices.SortFunc(causes, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	}
	facts.Add("body", answer.Response)
	if head, problems, ok := strings.Cut(facts["body.message"], " is invalid: ["); ok && brokeRules {
		sorted := slices.Sorted(strings.SplitSeq(strings.TrimSuffix(problems, "]"), ", "))
		facts["body.message"] = head + " is invalid: [" + strings.Join(sorted, ", ") + "]"
	}
	if _, list := answer.Response["items"]; list {
		delete(facts, "body.metadata.resourceVersion") // The real server's own writes move it too.
	}
	for _, path := range slices.Sorted(maps.Keys(facts)) {
		value := quotedManaged.ReplaceAllString(quotedVersion.ReplaceAllString(facts[path], "$1"), "")
		if strings.HasSuffix(path, ".resourceVersion") {
			value = s.label(value)
		}
		facts[path] = uid.ReplaceAllStringFunc(serverTime.ReplaceAllString(value, "<now>"), s.label)
	}
	return facts
}

// onlyOwnersChanged reports whether the last answer differs from the write before it in nothing
// but managedFields and resourceVersion.
func (s *side) onlyOwnersChanged() bool {
	last := s.steps[len(s.steps)-1]
	for _, earlier := range slices.Backward(s.steps[:len(s.steps)-1]) {
		if earlier.wrote() {
			before, after := compare.Facts{}, compare.Facts{}
			before.Add("", earlier.Response)
			after.Add("", last.Response)
			changes := compare.Differences(before, after)
			return earlier.managed != last.managed && len(changes) == 1 && changes[0].Path == ".metadata.resourceVersion"
		}
	}
	return false
}

func (s *side) label(value string) string {
	if s.labels[value] == 0 {
		s.labels[value] = len(s.labels) + 1
	}
	return fmt.Sprintf("<%d>", s.labels[value])
}
