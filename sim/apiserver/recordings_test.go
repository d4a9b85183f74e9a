package apiserver_test

import (
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/dev/fidelity/apicases"
	"github.com/csisim/csisim/internal/dev/fidelity/compare"
)

// TestAgreesWithRecordings sends the requests of each recorded case to a new server, and expects the answers that a
// real one gave. testdata/README.md describes the cases.
func TestAgreesWithRecordings(t *testing.T) {
	files, err := apicases.Files("testdata")
	require.NoError(t, err)
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".json"), func(t *testing.T) {
			recorded, err := apicases.Load(file)
			require.NoError(t, err)
			synctest.Test(t, func(t *testing.T) {
				simulated, err := recorded.Replay(t.Context(), apicases.Simulated())
				require.NoError(t, err)
				for i, step := range recorded.Steps {
					want, err := compare.Encode(step)
					require.NoError(t, err)
					got, err := compare.Encode(simulated.Steps[i])
					require.NoError(t, err)
					assert.Equal(t, string(want), string(got), "%s, step %d", file, i)
				}
			})
		})
	}
}
