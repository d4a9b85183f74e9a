package resizer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyAGivenTimeoutOverridesThoseOfTheCalls(t *testing.T) {
	f, err := parseFlags([]string{"--resize-timeout=1m"})
	require.NoError(t, err)
	assert.Equal(t, []time.Duration{time.Minute, 10 * time.Second}, []time.Duration{f.resizeTimeout, f.modifyTimeout})

	f, err = parseFlags([]string{"--resize-timeout=1m", "-timeout=10s"})
	require.NoError(t, err)
	assert.Equal(t, []time.Duration{10 * time.Second, 10 * time.Second}, []time.Duration{f.resizeTimeout, f.modifyTimeout})
}
