package plane

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLinkHoldsOneLegOfOneExchange(t *testing.T) {
	for name, c := range map[string]struct {
		hold          func(*Link) *Hold
		method, path  string
		stored, later bool
	}{
		"request": {hold: func(l *Link) *Hold { return l.HoldRequest(http.MethodPatch, "pods") },
			method: http.MethodPatch, path: "/pods/web"},
		"answer": {hold: func(l *Link) *Hold { return l.HoldAnswer(http.MethodPatch, "pods") },
			method: http.MethodPatch, path: "/pods/web", stored: true},
		"watch": {hold: func(l *Link) *Hold { return l.HoldWatch("pods") }, method: http.MethodGet,
			path: "/pods?watch=true", stored: true, later: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				link, server, answers := &Link{}, &oneObject{}, make(chan error, 3)
				send := func(to *oneObject, path string) {
					go func() { answers <- exchange(linkTransport{link, to}, c.method, path) }()
					synctest.Wait()
				}
				hold := c.hold(link)
				send(&oneObject{}, strings.Replace(c.path, "pods", "podtemplates", 1))
				require.NoError(t, <-answers)
				assert.False(t, hold.Reached())

				send(server, c.path)
				assert.True(t, hold.Reached())
				assert.Empty(t, answers)
				assert.Equal(t, c.stored, server.stored != nil)

				send(&oneObject{}, c.path)
				assert.Equal(t, c.later, len(answers) == 0, "whether a later one is held too")

				hold.Release()
				assert.NoError(t, <-answers)
				assert.NoError(t, <-answers)
			})
		})
	}
}

func TestLinkLosesOneAnswer(t *testing.T) {
	link, server := &Link{}, &oneObject{}
	link.HoldAnswer(http.MethodPost, "pods").Lose()
	assert.ErrorIs(t, exchange(linkTransport{link, server}, http.MethodPost, "/pods"), errLost)
	assert.NotEmpty(t, server.stored)
	assert.NoError(t, exchange(linkTransport{link, server}, http.MethodPost, "/pods"))
}

func exchange(through http.RoundTripper, method, path string) error {
	request, err := http.NewRequest(method, path, strings.NewReader("{}"))
	if err != nil {
		return err
	}
	response, err := through.RoundTrip(request)
	if err == nil {
		_, err = io.ReadAll(response.Body)
	}
	return err
}

func TestLinkBreaksOnlyTheWatchThatItHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link, ended := &Link{}, make(chan error)
		watch := func() error { return exchange(linkTransport{link, &oneObject{}}, http.MethodGet, "/pods?watch=true") }
		hold := link.HoldWatch("pods")
		go func() { ended <- watch() }()
		synctest.Wait()
		hold.Lose()
		assert.ErrorIs(t, <-ended, errLost)
		assert.NoError(t, watch())
	})
}

func TestLinkDeliversAFailedWriteLate(t *testing.T) {
	link, server := &Link{}, &oneObject{}
	write := link.DelayWrite(http.MethodPatch, "pods")
	require.NoError(t, exchange(linkTransport{link, &oneObject{}}, http.MethodPatch, "/pods/web/status"))
	require.Error(t, write.Deliver(t.Context()))

	assert.ErrorIs(t, exchange(linkTransport{link, server}, http.MethodPatch, "/pods/web"), errLost)
	assert.NoError(t, exchange(linkTransport{link, &oneObject{}}, http.MethodPatch, "/pods/web"))
	assert.Empty(t, server.stored)
	require.NoError(t, write.Deliver(t.Context()))
	assert.Equal(t, "{}", string(server.stored))
}

func TestLinkMakesOnlyAListOfAnyVersionStale(t *testing.T) {
	link := &Link{}
	link.ListAt("pods", "7")
	for sent, want := range map[string]string{
		"/pods?resourceVersion=0":            "/pods?resourceVersion=7&resourceVersionMatch=Exact",
		"/pods":                              "/pods",
		"/pods?resourceVersion=0&watch=true": "/pods?resourceVersion=0&watch=true",
		"/nodes?resourceVersion=0":           "/nodes?resourceVersion=0",
	} {
		request, err := http.NewRequest(http.MethodGet, sent, nil)
		require.NoError(t, err)
		request, err = link.lagged(request)
		require.NoError(t, err)
		assert.Equal(t, want, request.URL.String())
	}
	assert.ErrorIs(t, exchange(linkTransport{link, &oneObject{}}, http.MethodGet, "/pods?watch=true&sendInitialEvents=true"),
		errNoStreaming)
}
