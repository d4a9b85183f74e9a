package apicases

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNormalizingKeepsWhichValuesAreEqual(t *testing.T) {
	normalize := func(versions ...string) Case {
		var c Case
		for _, version := range versions {
			c.Steps = append(c.Steps, Step{Response: []byte(`{"metadata":{"resourceVersion":"` + version + `"}}`)})
		}
		c, err := c.Normalized()
		require.NoError(t, err)
		return c
	}
	assert.Equal(t, normalize("7", "7", "9"), normalize("201", "201", "350"))
	assert.NotEqual(t, normalize("7", "7", "9"), normalize("7", "8", "9"))
}

func TestAReferenceToALaterStepIsRefused(t *testing.T) {
	c := Case{Steps: []Step{{Method: http.MethodGet, Path: "/api/v1/pods?resourceVersion=$RV(1)"}}}
	_, err := c.Replay(t.Context(), Simulated())
	assert.EqualError(t, err, "step 0: $RV(1) does not refer to an earlier step that returned an object")
}
