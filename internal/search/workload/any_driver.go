package workload

import (
	"slices"
	"strings"

	"github.com/csisim/csisim/sim"
)

// GenerateForAny is Generate for any driver, and not only the mock. Its workloads have no driver flags, no
// pre-provisioned PVs, and no block, inline or ReadWriteMany volumes. They use at most the given number of nodes,
// unless that is zero.
func GenerateForAny(choices *sim.Choices, nodes int, canLoseNodes bool) []byte {
	// Draw until a workload fits. This ends, because a stream of choices that has run out gives the simplest
	// workload, which suits every driver.
	for {
		g := generate(choices, Basic)
		needs := 1
		if g.twoNodes {
			needs++
		}
		if g.nodeAdded {
			needs++
		}
		losesNode := slices.ContainsFunc(g.commands, func(command string) bool {
			return strings.HasPrefix(command, "node ") && !strings.HasPrefix(command, "node add ")
		})
		special := g.static || g.block || g.accessMode == readWriteMany ||
			slices.ContainsFunc(g.pods, func(p pod) bool { return p.inline })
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
