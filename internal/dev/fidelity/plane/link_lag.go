package plane

import (
	"errors"
	"net/http"
	"path"
)

// ListAt makes the link stand for an API server whose cache of a resource has only reached the given resourceVersion,
// and which does not stream lists. A list that accepts any version then gets the real server's objects of that version.
// Other lists stay fresh, and a watch catches up unless it is held.
func (l *Link) ListAt(resource, resourceVersion string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.lags == nil {
		l.lags = map[string]string{}
	}
	l.lags[resource] = resourceVersion
}

var errNoStreaming = errors.New("a server that lags does not stream lists")

// lagged returns the request that gives the answer of a server that lags.
func (l *Link) lagged(request *http.Request) (*http.Request, error) {
	l.mutex.Lock()
	version, lags := l.lags[path.Base(request.URL.Path)]
	l.mutex.Unlock()
	query := request.URL.Query()
	switch {
	case lags && query.Get("sendInitialEvents") == "true":
		return nil, errNoStreaming
	case lags && !query.Has("watch") && query.Get("resourceVersion") == "0":
		query.Set("resourceVersion", version)
		query.Set("resourceVersionMatch", "Exact")
		request = request.Clone(request.Context())
		request.URL.RawQuery = query.Encode()
	}
	return request, nil
}
