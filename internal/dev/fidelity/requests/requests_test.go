package requests

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/dev/fidelity/apicases"
)

func TestSequencesRepeatAndReachEveryOutcome(t *testing.T) {
	kinds, err := loadCatalog()
	require.NoError(t, err)
	statuses := map[int]bool{}
	run := func() (steps []step) {
		synctest.Test(t, func(t *testing.T) {
			for seed := range uint64(20) {
				g, server := newGenerator(kinds, seed), newConversation(simulatedServer())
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
	first, second := run(), run()
	assert.Equal(t, first, second)
	for _, status := range []int{200, 201, 404, 409, 422} {
		assert.True(t, statuses[status], "no answer had status %d", status)
	}
}

// ignoresDeletes is a faulty server, which treats DELETE as GET.
type ignoresDeletes struct{ http.RoundTripper }

func (d ignoresDeletes) RoundTrip(request *http.Request) (*http.Response, error) {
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

	tally, err = Run(t.Context(), apicases.Server{Client: &http.Client{Transport: ignoresDeletes{simulatedServer().Client.Transport}}}, config)
	require.NoError(t, err)
	assert.False(t, tally.Passed())
	assert.Contains(t, out.String(), ": DELETE /api/v1/namespaces/default/persistentvolumeclaims")
	assert.FileExists(t, filepath.Join(config.Folder, "sequence-1.json"))
}
