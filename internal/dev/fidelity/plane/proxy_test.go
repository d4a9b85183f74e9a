package plane

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
)

// oneObject is a server that answers with what was last written.
type oneObject struct{ stored []byte }

func (o *oneObject) RoundTrip(request *http.Request) (_ *http.Response, err error) {
	if request.Body != nil {
		o.stored, err = io.ReadAll(request.Body)
	}
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(o.stored))}, err
}

func TestReplicasOnOneHostTellEachOtherApart(t *testing.T) {
	server := &oneObject{}
	first, second := &apiProxy{name: "attacher", next: server}, &apiProxy{name: "attacher-2", next: server}
	holder := func(through http.RoundTripper, method string, body io.Reader) string {
		request, err := http.NewRequestWithContext(t.Context(), method,
			"/apis/coordination.k8s.io/v1/namespaces/default/leases/lock", body)
		require.NoError(t, err)
		response, err := through.RoundTrip(request)
		require.NoError(t, err)
		var lease coordinationv1.Lease
		require.NoError(t, json.NewDecoder(response.Body).Decode(&lease))
		return *lease.Spec.HolderIdentity
	}
	lease := []byte(`{"apiVersion":"coordination.k8s.io/v1","kind":"Lease","spec":{"holderIdentity":"host"}}`)

	assert.Equal(t, "host", holder(first, http.MethodPut, bytes.NewReader(lease)))
	assert.Equal(t, "attacher", holder(second, http.MethodGet, nil))
	assert.Equal(t, "host", holder(second, http.MethodPut, bytes.NewReader(lease)))
	assert.Equal(t, "attacher-2", holder(first, http.MethodGet, nil))
	assert.Equal(t, "attacher-2", holder(server, http.MethodGet, nil))
}
