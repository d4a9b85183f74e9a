package why_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/csisim/csisim/internal/cluster"
)

func TestTheResizerRunsButLacksOneCapability(t *testing.T) {
	for commands, want := range map[string]string{
		"driver --no-expand; apply growing-class claim; settle; apply bigger-claim":                                      "does not have the capability EXPAND_VOLUME",
		"driver --no-modify; apply class claim gold; settle; apply gold-claim":                                           "does not have the capability MODIFY_VOLUME",
		"driver --no-modify; apply growing-class claim; settle; hold resizer ControllerExpandVolume; apply bigger-claim": "the script holds",
	} {
		play(t, strings.ReplaceAll(commands, "; ", "\n")+"\nadvance 5s", func(c *cluster.Cluster) {
			assert.Contains(t, c.Why("pvc/data"), want, commands)
		})
	}
}
