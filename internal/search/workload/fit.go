package workload

import (
	"slices"
	"strings"

	"github.com/csisim/csisim/sim"
)

// GenerateForAny is Generate for a driver that is no mock: there are no settings, no ready-made
// volumes, and only mounted volumes of one node. The driver has so many nodes, or with zero any.
func GenerateForAny(choices *sim.Choices, nodes int, canLoseNodes bool) []byte {
	// A stream that has run out gives the plainest workload, which suits every driver.
	for {
		g := generate(choices, Basic)
		needs := 1
		if g.twoNodes {
			needs++
		}
		if g.added {
			needs++
		}
		losesNode := slices.ContainsFunc(g.commands, func(command string) bool {
			return strings.HasPrefix(command, "node ") && !strings.HasPrefix(command, "node add ")
		})
		special := g.static || g.block || g.accessMode == readWriteMany || slices.ContainsFunc(g.pods, func(p pod) bool { return p.inline })
		if special || nodes > 0 && needs > nodes || losesNode && !canLoseNodes {
			continue
		}
		g.driverFlags = nil
		if g.twoNodes {
			g.commands = slices.Insert(g.commands, 0, "nodes "+firstNode+" "+secondNode)
		}
		return g.text()
	}
}
