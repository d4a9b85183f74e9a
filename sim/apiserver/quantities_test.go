package apiserver_test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/csisim/csisim/internal/builtin"
	"github.com/csisim/csisim/sim/apiserver"
)

// Each way to write a PVC is tried twice: with the text as its size, and with the text in an annotation, where it is
// harmless.
func TestQuantitiesBeyondTheLimitAreRefusedInEveryWrite(t *testing.T) {
	const typed = `{"apiVersion":"v1","kind":"PersistentVolumeClaim",`
	claim := typed + `"metadata":{"name":"new","annotations":{"note":"NOTE"}},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"SIZE"}}}}`
	patch := typed + `"metadata":{"name":"data","annotations":{"note":"NOTE"}},"spec":{"resources":{"requests":{"storage":"SIZE"}}}}`
	const setNote = `{"op":"add","path":"/metadata/annotations","value":{"note":"NOTE","size":"SIZE"}}`
	escaped := func(body string) string { return strings.ReplaceAll(body, "99", `\u00399`) }
	for name, write := range map[string]struct{ method, contentType, body string }{
		"JSON":      {http.MethodPost, runtime.ContentTypeJSON, claim},
		"YAML":      {http.MethodPost, runtime.ContentTypeYAML, claim},
		"protobuf":  {http.MethodPost, runtime.ContentTypeProtobuf, claim},
		"merge":     {http.MethodPatch, string(types.MergePatchType), patch},
		"strategic": {http.MethodPatch, string(types.StrategicMergePatchType), patch},
		"apply":     {http.MethodPatch, string(types.ApplyYAMLPatchType), patch},
		"replace": {http.MethodPatch, string(types.JSONPatchType), `[` + setNote +
			`,{"op":"replace","path":"/spec/resources/requests/storage","value":"SIZE"}]`},
		"copy": {http.MethodPatch, string(types.JSONPatchType), `[` + setNote +
			`,{"op":"copy","path":"/spec/resources/requests/storage","from":"/metadata/annotations/size"}]`},
	} {
		send := func(size, note string, respell func(string) string) *httptest.ResponseRecorder {
			server := apiserver.New()
			do := func(method, path, contentType, body string) *httptest.ResponseRecorder {
				request, answer := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
				request.Header.Set("Content-Type", contentType)
				server.Handler(server.Transport()).ServeHTTP(answer, request)
				return answer
			}
			require.Equal(t, http.StatusCreated, do(http.MethodPost, claimsPath, runtime.ContentTypeJSON, claimBody).Code)
			path, body := claimsPath, respell(strings.NewReplacer("SIZE", size, "NOTE", note).Replace(write.body))
			if write.method == http.MethodPatch {
				path += "/data?fieldManager=test"
			}
			if write.contentType == runtime.ContentTypeProtobuf {
				body = claimAsProtobuf(t, strings.ReplaceAll(write.body, "NOTE", note), size)
			}
			return do(write.method, path, write.contentType, body)
		}
		t.Run(name, func(t *testing.T) {
			for _, text := range []string{"1e999999999", "1e-999999999"} {
				answer := send(text, "", strings.Clone)
				assert.Equal(t, http.StatusBadRequest, answer.Code, text)
				assert.Contains(t, answer.Body.String(), "an exponent of at most 999", text)
				assert.GreaterOrEqual(t, send(text, "", escaped).Code, http.StatusBadRequest, "%s, escaped", text)
				unquoted := func(body string) string { return strings.ReplaceAll(body, `"`+text+`"`, text) }
				assert.GreaterOrEqual(t, send(text, "", unquoted).Code, http.StatusBadRequest, "%s, unquoted", text)

				answer = send("1Gi", text, strings.Clone)
				assert.Less(t, answer.Code, http.StatusMultipleChoices, answer.Body.String())
				assert.Contains(t, answer.Body.String(), text)
			}
		})
	}
}

// claimAsProtobuf encodes a PVC with a dummy size of the same length and then replaces it, because encoding the real
// size would parse it.
func claimAsProtobuf(t *testing.T, manifest, size string) string {
	standIn := strings.Repeat("7", len(size))
	var claim corev1.PersistentVolumeClaim
	require.NoError(t, yaml.Unmarshal([]byte(strings.ReplaceAll(manifest, "SIZE", standIn)), &claim))
	body, err := runtime.Encode(protobuf.NewSerializer(builtin.Scheme, builtin.Scheme), &claim)
	require.NoError(t, err)
	return string(bytes.Replace(body, []byte(standIn), []byte(size), 1))
}
