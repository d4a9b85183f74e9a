package requests

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSequencesRepeatAndReachEveryOutcome(t *testing.T) {
	kinds, err := loadCatalog()
	require.NoError(t, err)
	statuses := map[int]bool{}
	play := func() (steps []step) {
		synctest.Test(t, func(t *testing.T) {
			for seed := range uint64(20) {
				g, server := newGenerator(kinds, seed), &side{Server: simulatedServer()}
				for i := range 30 {
					answer, err := server.send(t.Context(), g.next())
					require.NoError(t, err)
					g.observe(i, answer)
					statuses[answer.Status] = true
				}
				steps = append(steps, server.steps...)
			}
		})
		return steps
	}
	first, second := play(), play()
	assert.Equal(t, first, second)
	for _, status := range []int{200, 201, 404, 409, 422} {
		assert.True(t, statuses[status], "no answer had status %d", status)
	}
}

// deaf is a server that never hears a deletion.
type deaf struct{ http.RoundTripper }

func (d deaf) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodDelete {
		request.Method = http.MethodGet
	}
	return d.RoundTripper.RoundTrip(request)
}

func TestAServerThatDiffersIsCaught(t *testing.T) {
	var out strings.Builder
	config := Config{Seed: 1, Sequences: 2, Length: 30, Out: &out, Folder: t.TempDir()}
	tally, err := Run(t.Context(), simulatedServer(), config)
	require.NoError(t, err)
	require.True(t, tally.Passed(), out.String())

	tally, err = Run(t.Context(), Server{Client: &http.Client{Transport: deaf{simulatedServer().Client.Transport}}}, config)
	require.NoError(t, err)
	assert.False(t, tally.Passed())
	assert.Contains(t, out.String(), ": DELETE /api/v1/namespaces/default/persistentvolumeclaims")
	assert.FileExists(t, filepath.Join(config.Folder, "sequence-1.json"))
}
