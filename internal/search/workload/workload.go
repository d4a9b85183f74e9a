// Package workload invents what users and operators do to a cluster, for the race search.
//
// A workload is an ordinary script without faults, waits or expectations: the search adds
// the faults and moves the actions between the cluster's steps. So an object that the script
// deletes may not exist yet, and one that it applies again may still be there.
//
// Most workloads are small, since a campaign is worth its number of runs.
package workload

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/csisim/csisim/sim"
)

// Generate gives the text of a script on one of some Themes, which depends on the choices alone. A choice of
// 0 is always the plainest, so that all zeros give one claim and one pod, created and deleted.
func Generate(choices *sim.Choices, themes ...string) []byte {
	return generate(choices, themes...).text()
}

func generate(choices *sim.Choices, themes ...string) *generator {
	g := &generator{choices: choices, busyNode: firstNode}
	if theme := g.drawTheme(themes); theme != Basic {
		g.themed(theme)
		return g
	}
	g.drawCast()
	g.drawDriver()
	g.createAll()
	for range g.weighted(42, 36, 14, 6, 2) {
		g.pause()
		g.disturb()
	}
	if !choices.OneIn(8) {
		g.pause()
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
	cast
	extras
	driverFlags []string

	// twoNodes is set by whatever needs a second node, since each node costs steps.
	twoNodes bool
	added    bool
	// replaced says that a Node may be missing, because its new machine has not registered.
	replaced bool
	// busyNode is where the first pod probably runs.
	busyNode string

	commands []string
	files    []file
}

type file struct{ name, text string }

// weighted chooses an index, each as often as its weight says.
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

// pause separates two actions. Without one, the search may put the second at any later step.
func (g *generator) pause() {
	switch g.weighted(60, 28, 12) {
	case 0:
		g.do("settle")
	case 2:
		// Amid the first reactions, amid a first retry, and just past a sidecar's timeout.
		g.do("advance %s", pick(g, "20ms", "60ms", "1s", "11s", "16s"))
	}
}

// hurry separates two actions that users mostly take together.
func (g *generator) hurry() {
	if g.choices.OneIn(3) {
		g.pause()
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
