// Package workload generates random scripts of what users and operators do to a cluster, for the race search.
//
// A workload is an ordinary script without faults or expectations. The search adds the faults, and moves the actions
// between the cluster's steps. So an object that the script deletes may not exist yet, and one that it applies again
// may still be there.
//
// [Generate] builds a workload in these stages:
//
//  1. It draws a theme. All but the basic one add a feature, such as snapshots, to the stages below (themes.go).
//  2. It draws the objects and the settings of the mock driver (objects.go), and writes their YAML (manifests.go).
//  3. It creates the objects, changes them a few times, and usually deletes them (actions.go). Some changes are to
//     nodes (nodes.go).
//
// Most workloads are small, because a search finds more in many short runs than in a few long ones.
package workload

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/csisim/csisim/sim"
)

// Generate returns the text of a script with one of the given [Themes]. The text depends only on the choices. A
// choice of 0 is always the simplest, so all zeros give one PVC and one pod, which are created and then deleted.
func Generate(choices *sim.Choices, themes ...string) []byte {
	return generate(choices, themes...).text()
}

func generate(choices *sim.Choices, themes ...string) *generator {
	g := &generator{choices: choices, busyNode: firstNode}
	if theme := g.drawTheme(themes); theme != Basic {
		g.generateThemed(theme)
		return g
	}
	g.drawObjects()
	g.drawDriver()
	g.createAll()
	for range g.weighted(42, 36, 14, 6, 2) {
		g.separate()
		g.changeSomething()
	}
	if !choices.OneIn(8) {
		g.separate()
		g.deleteAll()
	}
	return g
}

const (
	firstNode  = "node-1"
	secondNode = "node-2"
	addedNode  = "node-3"
)

type generator struct {
	choices *sim.Choices
	objects
	themeState
	driverFlags []string

	// twoNodes is set by whatever needs a second node. There is only one otherwise, because each node costs steps.
	twoNodes bool
	// nodeAdded says that the script has added addedNode.
	nodeAdded bool
	// nodeReplaced says that a Node object may be missing, because its new machine has not registered yet.
	nodeReplaced bool
	// busyNode is where the first pod probably runs.
	busyNode string

	commands []string
	files    []file
}

type file struct{ name, text string }

// weighted draws an index, with a probability in proportion to its weight.
func (g *generator) weighted(weights ...int) int {
	total := 0
	for _, weight := range weights {
		total += weight
	}
	drawn, index := g.choices.Intn(total), 0
	for ; drawn >= weights[index]; index++ {
		drawn -= weights[index]
	}
	return index
}

func pick[T any](g *generator, among ...T) T { return among[g.choices.Intn(len(among))] }

func shuffle[T any](g *generator, items []T) {
	for i := range items {
		j := i + g.choices.Intn(len(items)-i)
		items[i], items[j] = items[j], items[i]
	}
}

func (g *generator) do(format string, arguments ...any) {
	g.commands = append(g.commands, fmt.Sprintf(format, arguments...))
}

func (g *generator) apply(f file) {
	if !slices.Contains(g.files, f) {
		g.files = append(g.files, f)
	}
	g.do("apply %s", f.name)
}

// separate puts "settle", "advance" or nothing between two actions. With nothing, the search may put the second
// action at any later step.
func (g *generator) separate() {
	switch g.weighted(60, 28, 12) {
	case 0:
		g.do("settle")
	case 2:
		// These end during the first reactions, during a first retry, and just after a sidecar's timeout.
		g.do("advance %s", pick(g, "20ms", "60ms", "1s", "11s", "16s"))
	}
}

// separateRarely is for two actions that users mostly take together.
func (g *generator) separateRarely() {
	if g.choices.OneIn(3) {
		g.separate()
	}
}

func (g *generator) text() []byte {
	var text bytes.Buffer
	if !g.twoNodes {
		fmt.Fprintln(&text, "nodes", firstNode)
	}
	if len(g.driverFlags) > 0 {
		text.WriteString("driver")
		for _, flag := range g.driverFlags {
			text.WriteString(" " + flag)
		}
		text.WriteString("\n")
	}
	for _, command := range slices.Concat(g.setup, g.commands) {
		fmt.Fprintln(&text, command)
	}
	text.WriteString("\n")
	for _, f := range g.files {
		fmt.Fprintf(&text, "-- %s --\n%s", f.name, f.text)
	}
	return text.Bytes()
}
