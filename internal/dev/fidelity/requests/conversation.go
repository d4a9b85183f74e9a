package requests

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/csisim/csisim/internal/dev/fidelity/apicases"
	"github.com/csisim/csisim/internal/dev/fidelity/compare"
)

// step is a request with its answer, decoded.
type step struct {
	apicases.Step
	// object is the decoded Response, without its managedFields.
	object object
	// managed is the managedFields that were taken out of object.
	managed string
	// owners is managed without the times, and without the order that they decide.
	owners []string
}

func newStep(method, path, contentType string, body []byte) step {
	return step{Step: apicases.Step{Method: method, Path: path, ContentType: contentType, Body: body}}
}

func (s step) aboutSnapshots() bool {
	return strings.HasPrefix(s.Path, "/apis/snapshot.storage.k8s.io/")
}

// conversation is a sequence of requests to one server.
type conversation struct {
	server apicases.Server
	steps  []step
	// labels numbers UIDs and resourceVersions in order of appearance, so that two servers agree
	// only if the same ones repeat and the same ones change.
	labels map[string]int
}

func newConversation(server apicases.Server) *conversation {
	return &conversation{server: server, labels: map[string]int{}}
}

func (c *conversation) send(ctx context.Context, request step) (_ step, err error) {
	var earlier []apicases.Step
	for _, step := range c.steps {
		earlier = append(earlier, step.Step)
	}
	if request.Step, err = c.server.Send(ctx, request.Step, earlier); err != nil {
		return step{}, err
	}
	if err := json.Unmarshal(request.Response, &request.object); err != nil {
		return step{}, fmt.Errorf("%s %s answered %q: %w", request.Method, request.Path, request.Response, err)
	}
	managed, _, _ := unstructured.NestedFieldNoCopy(request.object, "metadata", "managedFields")
	request.managed = fmt.Sprint(managed)
	entries, _ := managed.([]any)
	for _, entry := range entries {
		request.owners = append(request.owners, serverTime.ReplaceAllString(fmt.Sprint(entry), ""))
	}
	slices.Sort(request.owners)
	unstructured.RemoveNestedField(request.object, "metadata", "managedFields")
	if items, ok := request.object["items"].([]any); ok {
		for _, item := range items {
			unstructured.RemoveNestedField(item.(object), "metadata", "managedFields")
		}
	}
	c.steps = append(c.steps, request)
	return request, nil
}

var (
	uid           = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	quotedVersion = regexp.MustCompile(`(ResourceVersion in (record \(|the precondition \(|precondition: |object meta: )|resourceVersion:|resourceVersion\\?":\\?")\d+`)
	quotedManaged = regexp.MustCompile(`,\\?"managedFields\\?":\[.*?\]`)
	// Requests use times before 2026, so later ones come from a server's clock.
	serverTime = regexp.MustCompile(`20(2[6-9]|[3-9]\d)-\d\d-\d\dT\d\d:\d\d:\d\dZ`)
)

// facts flattens an answer, and leaves out what is bound to differ between two servers.
func (c *conversation) facts(answer step) compare.Facts {
	facts := compare.Facts{"status": strconv.Itoa(answer.Status), "warnings": strings.Join(answer.Warnings, "; ")}
	// The real server lists the conflicts of an apply, and the broken rules of a custom resource, in map order.
	brokeRules := answer.Status == http.StatusUnprocessableEntity && answer.aboutSnapshots()
	causes, _, _ := unstructured.NestedFieldNoCopy(answer.object, "details", "causes")
	if causes, ok := causes.([]any); ok && (answer.Status == http.StatusConflict || brokeRules) {
		slices.SortFunc(causes, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	}
	facts.Add("body", answer.object)
	if head, problems, ok := strings.Cut(facts["body.message"], " is invalid: ["); ok && brokeRules {
		sorted := slices.Sorted(strings.SplitSeq(strings.TrimSuffix(problems, "]"), ", "))
		facts["body.message"] = head + " is invalid: [" + strings.Join(sorted, ", ") + "]"
	}
	// It does the same with the fields of an apply that do not fit the schema.
	if head, lines, ok := strings.Cut(facts["body.message"], ": errors:\n"); ok {
		facts["body.message"] = head + ": errors:\n" + strings.Join(slices.Sorted(strings.SplitSeq(lines, "\n")), "\n")
	}
	if _, list := answer.object["items"]; list {
		delete(facts, "body.metadata.resourceVersion") // The real server's own writes move it too.
	}
	for _, path := range slices.Sorted(maps.Keys(facts)) {
		value := quotedManaged.ReplaceAllString(quotedVersion.ReplaceAllString(facts[path], "$1"), "")
		if strings.HasSuffix(path, ".resourceVersion") {
			value = c.label(value)
		}
		facts[path] = uid.ReplaceAllStringFunc(serverTime.ReplaceAllString(value, "<now>"), c.label)
	}
	return facts
}

// onlyManagedTimesChanged reports whether the last answer differs from the write before it in nothing
// but the times in managedFields, and the resourceVersion.
func (c *conversation) onlyManagedTimesChanged() bool {
	last := c.steps[len(c.steps)-1]
	for _, earlier := range slices.Backward(c.steps[:len(c.steps)-1]) {
		if earlier.wrote() {
			before, after := compare.Facts{}, compare.Facts{}
			before.Add("", earlier.object)
			after.Add("", last.object)
			changes := compare.Differences(before, after)
			return earlier.managed != last.managed && slices.Equal(earlier.owners, last.owners) &&
				len(changes) == 1 && changes[0].Path == ".metadata.resourceVersion"
		}
	}
	return false
}

func (c *conversation) label(value string) string {
	if c.labels[value] == 0 {
		c.labels[value] = len(c.labels) + 1
	}
	return fmt.Sprintf("<%d>", c.labels[value])
}
