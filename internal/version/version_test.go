package version

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/csisim/csisim/internal/modversion"
)

func TestEveryDependencyHasAVersionInATestBinary(t *testing.T) {
	for _, part := range All()[1:] {
		assert.NotEqual(t, modversion.Devel, part.Version, part.Name)
	}
}
