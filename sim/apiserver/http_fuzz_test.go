package apiserver_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/sim/apiserver"
)

var mutations = flag.Int("mutations", 1000, "how many mutated requests to send")

// wireRequest is a method, a URL, a Content-Type, an Accept and a body.
type wireRequest [5]string

const (
	podsPath = "/api/v1/namespaces/default/pods"
	podBody  = `{"metadata":{"name":"web"},"spec":{"containers":[{"name":"a","image":"a","volumeMounts":[{"name":"v","mountPath":"/v"}]}],` +
		`"volumes":[{"name":"v","ephemeral":{"volumeClaimTemplate":{"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}}}}]}}`
	setsPath = "/apis/apps/v1/namespaces/default/statefulsets"
	setBody  = `{"metadata":{"name":"db"},"spec":{"replicas":1,"selector":{"matchLabels":{"a":"b"}},` +
		`"template":{"metadata":{"labels":{"a":"b"}},"spec":{"containers":[{"name":"a","image":"a"}]}}}}`
	definitionsPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	definitionBody  = `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"toys.a.io"},"spec":{"group":"a.io","scope":"Cluster",` +
		`"names":{"kind":"Toy","plural":"toys"},"versions":[{"name":"v1","served":true,"storage":true,"subresources":{"status":{}},` +
		`"additionalPrinterColumns":[{"name":"N","type":"integer","jsonPath":".spec.n"}],` +
		`"schema":{"openAPIV3Schema":{"type":"object","properties":{"spec":{"type":"object","properties":{"n":{"type":"integer","default":1}}}}}}}]}}`
	toyBody = `{"apiVersion":"a.io/v1","kind":"Toy","metadata":{"name":"top"},"spec":{"n":2}}`
)

var (
	existing = []wireRequest{
		{"POST", claimsPath, "", "", claimBody}, {"POST", podsPath, "", "", podBody}, {"POST", setsPath, "", "", setBody},
		{"POST", definitionsPath, "", "", definitionBody}, {"POST", "/apis/a.io/v1/toys", "", "", toyBody},
	}
	wellFormed = []wireRequest{
		{"GET", claimsPath + "?labelSelector=a!%3Db&fieldSelector=metadata.name%3Ddata&limit=1", "", acceptTable, ""},
		{"GET", claimsPath + "?watch=true&resourceVersion=1&timeoutSeconds=1", "", "application/vnd.kubernetes.protobuf", ""},
		{"GET", podsPath + "/web", "", "application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io", ""},
		{"GET", "/openapi/v3/apis/a.io/v1", "", "application/json", ""},
		{"POST", claimsPath + "?dryRun=All", "application/yaml", "application/yaml",
			strings.Replace(claimBody, `"name"`, `"generateName"`, 1)},
		{"POST", podsPath, "", acceptTable, strings.Replace(podBody, "web", "new", 1)},
		{"POST", setsPath, "", acceptTable, strings.Replace(setBody, "db", "new", 1)},
		{"POST", definitionsPath, "", "", strings.NewReplacer("toy", "boy", "Toy", "Boy").Replace(definitionBody)},
		{"POST", "/api/v1/persistentvolumes", "", acceptTable,
			`{"metadata":{"name":"v"},"spec":{"accessModes":["ReadWriteOnce"],"capacity":{"storage":"1Gi"},` +
				`"csi":{"driver":"a.io","volumeHandle":"v"},"nodeAffinity":{"required":{"nodeSelectorTerms":[{"matchExpressions":[{"key":"a","operator":"In","values":["b"]}]}]}}}}`},
		{"POST", "/apis/storage.k8s.io/v1/volumeattachments", "", acceptTable,
			`{"metadata":{"name":"v"},"spec":{"attacher":"a.io","nodeName":"n","source":{"persistentVolumeName":"v"}}}`},
		{"POST", "/apis/snapshot.storage.k8s.io/v1/namespaces/default/volumesnapshots", "", acceptTable,
			`{"apiVersion":"snapshot.storage.k8s.io/v1","kind":"VolumeSnapshot","metadata":{"name":"s"},"spec":{"source":{"persistentVolumeClaimName":"data"}}}`},
		{"POST", podsPath + "/web/binding", "", "", `{"metadata":{"name":"web"},"target":{"kind":"Node","name":"n"}}`},
		{"POST", podsPath + "/web/eviction", "", "",
			`{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"web"},"deleteOptions":{"gracePeriodSeconds":0}}`},
		{"PUT", podsPath + "/web/status", "", "", podBody},
		{"PUT", setsPath + "/db", "", "", setBody},
		{"PUT", setsPath + "/db/scale", "", "", `{"metadata":{"name":"db"},"spec":{"replicas":2}}`},
		{"PATCH", claimsPath + "/data/status", "application/merge-patch+json", "",
			`{"status":{"phase":"Bound","capacity":{"storage":"1Gi"}}}`},
		{"PATCH", claimsPath + "/data", "application/json-patch+json", "",
			`[{"op":"test","path":"/spec/accessModes/0","value":"ReadWriteOnce"},{"op":"copy","from":"/metadata/name","path":"/metadata/generateName"},{"op":"replace","path":"/status","value":{}}]`},
		{"PATCH", podsPath + "/web", "application/strategic-merge-patch+json", "",
			`{"metadata":{"$deleteFromPrimitiveList/finalizers":["a"]},"spec":{"$setElementOrder/containers":[{"name":"a"}],"containers":[{"name":"a","image":"b"}],"volumes":[{"$retainKeys":["name","ephemeral"],"name":"v"}]}}`},
		{"PATCH", claimsPath + "/data?fieldManager=me&force=true", "application/apply-patch+yaml", "",
			`{"apiVersion":"v1","kind":"PersistentVolumeClaim",` + claimBody[1:]},
		{"PATCH", "/apis/a.io/v1/toys/top?fieldManager=me&force=true", "application/apply-patch+yaml", acceptTable, toyBody},
		{"PATCH", "/apis/a.io/v1/toys/top", "application/merge-patch+json", acceptTable, toyBody},
		{"PATCH", definitionsPath + "/toys.a.io", "application/merge-patch+json", "", definitionBody},
		{"DELETE", podsPath + "/web", "", "", `{"gracePeriodSeconds":5,"propagationPolicy":"Foreground","preconditions":{}}`},
		{"DELETE", claimsPath + "?gracePeriodSeconds=0", "", acceptTable, ""},
	}
)

// answerOf serves a request, and returns nil if it is not valid HTTP. A watch ends as soon as it has begun.
func answerOf(handler http.Handler, sent wireRequest) *httptest.ResponseRecorder {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	request, err := http.NewRequestWithContext(ctx, sent[0], sent[1], strings.NewReader(sent[4]))
	if err != nil {
		return nil
	}
	request.Header.Set("Content-Type", sent[2])
	request.Header.Set("Accept", sent[3])
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, request)
	return answer
}

// checkRequest checks that a request causes no panic, that a refusal is a Status and changes nothing, and that whatever
// is stored can be read back.
func checkRequest(t *testing.T, sent wireRequest) (code int) {
	server := apiserver.New()
	handler := server.Handler(server.Transport())
	for _, earlier := range existing {
		require.Equal(t, http.StatusCreated, answerOf(handler, earlier).Code)
	}
	version := func() string {
		return server.Do(apiserver.Request{Verb: apiserver.List,
			Resource: configMaps}).Object.(metav1.ListInterface).GetResourceVersion()
	}
	before := version()
	var answer *httptest.ResponseRecorder
	assert.NotPanics(t, func() { answer = answerOf(handler, sent) }, "%q", sent)
	if answer == nil {
		return 0
	}
	if answer.Code >= http.StatusBadRequest && answer.Code != http.StatusNotAcceptable {
		assert.Equal(t, before, version(), "%q was refused: %s", sent, answer.Body)
	}
	if answer.Code >= http.StatusBadRequest && answer.Header().Get("Content-Type") == "application/json" {
		var status metav1.Status
		assert.NoError(t, json.Unmarshal(answer.Body.Bytes(), &status), "%q", sent)
		assert.EqualValues(t, answer.Code, status.Code, "%q", sent)
	}
	if version() != before {
		for _, resource := range server.Resources() {
			if len(server.Objects(resource)) > 0 {
				path := strings.Replace("/apis/"+resource.Group+"/"+resource.Version+"/"+resource.Resource, "/apis//", "/api/", 1)
				assert.NotPanics(t, func() {
					assert.Equal(t, http.StatusOK, answerOf(handler, wireRequest{"GET", path, "", acceptTable}).Code,
						"%s after %q", path, sent)
				}, "%s after %q", path, sent)
			}
		}
	}
	return answer.Code
}

func FuzzHandler(f *testing.F) {
	for _, seed := range wellFormed {
		f.Add(seed[0], seed[1], seed[2], seed[3], []byte(seed[4]))
	}
	f.Fuzz(func(t *testing.T, method, url, contentType, accept string, body []byte) {
		checkRequest(t, wireRequest{method, url, contentType, accept, string(body)})
	})
}

var (
	wireToken = regexp.MustCompile(`"[^"]*"|\w+|\{[^{}]*\}|\[[^\[\]]*\]`)
	oddValues = []string{"null", `""`, "-1", "0", "1.5", "99999999999999999999", "true", "[]", "[null]", "[[]]",
		"[{}]", "{}", `{"a":null}`, `"/"`, `"$patch"`, `"status"`, "..", ""}
)

// mutate replaces a word or a value with an unusual one, or with a piece of another request.
func mutate(random *rand.Rand, sent wireRequest) wireRequest {
	part := min(random.IntN(12), 4)
	if sent[part] == "" {
		part = 1
	}
	text, other := sent[part], wellFormed[random.IntN(len(wellFormed))][part]
	from := random.IntN(len(text) + 1)
	at, pieces := wireToken.FindStringIndex(text[from:]), wireToken.FindAllString(other, -1)
	// Replace a whole JSON value, if one starts at the next colon.
	var value json.RawMessage
	if colon := strings.Index(text[from:], `":`); colon >= 0 &&
		json.NewDecoder(strings.NewReader(text[from+colon+2:])).Decode(&value) == nil && random.IntN(4) > 0 {
		at = []int{colon + 2, colon + 2 + len(bytes.TrimSpace(value))}
	}
	switch {
	case at == nil:
		sent[part] = other
	case len(pieces) > 0 && random.IntN(3) == 0:
		sent[part] = text[:from+at[0]] + pieces[random.IntN(len(pieces))] + text[from+at[1]:]
	default:
		sent[part] = text[:from+at[0]] + oddValues[random.IntN(len(oddValues))] + text[from+at[1]:]
	}
	return sent
}

// This test runs FuzzHandler's check without the instrumented build that go test -fuzz needs.
func TestMutatedRequests(t *testing.T) {
	for _, sent := range wellFormed {
		assert.Less(t, checkRequest(t, sent), 300, "%q", sent)
	}
	codes := map[int]int{}
	for seed := range *mutations {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		sent := wellFormed[seed%len(wellFormed)]
		for range 1 + random.IntN(2) {
			sent = mutate(random, sent)
		}
		codes[checkRequest(t, sent)]++
	}
	for _, code := range []int{200, 201, 400, 404, 415, 422} {
		assert.Positive(t, codes[code], "no answer was %d: %v", code, codes)
	}
}

func TestAPatchThatPanicsItsLibraryIsRefused(t *testing.T) {
	sent := wireRequest{"PATCH", podsPath + "/web", "application/strategic-merge-patch+json", "",
		`{"spec":{"volumes":[{"$retainKeys":[[]],"name":"v"}]}}`}
	assert.Equal(t, http.StatusInternalServerError, checkRequest(t, sent))
}

func TestAliasesCountTowardsTheSizeOfABody(t *testing.T) {
	server := apiserver.New()
	handler := server.Handler(server.Transport())
	for repeats, want := range map[int]int{2: http.StatusCreated, 100: http.StatusRequestEntityTooLarge} {
		body := fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}, data: {a: &a %s", repeats,
			strings.Repeat("x", 1<<16))
		for i := range repeats {
			body += fmt.Sprintf(", a%d: *a", i)
		}
		const path = "/api/v1/namespaces/default/configmaps"
		assert.Equal(t, want, answerOf(handler, wireRequest{"POST", path + "?dryRun=All", "application/yaml", "", body + "}}"}).Code)
		assert.Equal(t, want, answerOf(handler,
			wireRequest{"PATCH", fmt.Sprint(path, "/c", repeats, "?fieldManager=me"), "application/apply-patch+yaml",
				"", body + "}}"}).Code)
	}
}
