package assertions

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheModelsRecordOnlyStandardReasons(t *testing.T) {
	files, err := filepath.Glob("../controllers/internal/*/*.go")
	require.NoError(t, err)
	recording := regexp.MustCompile(`EventType(?:Normal|Warning), "(\w+)",`)
	var reasons []string
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, found := range recording.FindAllSubmatch(source, -1) {
			reasons = append(reasons, string(found[1]))
		}
	}
	require.NotEmpty(t, reasons)
	for _, reason := range reasons {
		assert.True(t, slices.Contains(standardReasons, reason), "add %q to standardReasons in assertions/validate_reasons.go", reason)
	}
}
