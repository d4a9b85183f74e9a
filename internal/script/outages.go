package script

import (
	"maps"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/record"
)

// Outages holds the commands that would bring back whatever earlier commands have taken down.
type Outages map[string]bool

// Note takes a command into account.
func (o Outages) Note(words []string) {
	if command, _ := commandNamed(words[0]); command.noteOutage != nil {
		command.noteOutage(o, words[1:])
	}
}

// Recovery gives those commands, in a fixed order.
func (o Outages) Recovery() (commands []record.Command) {
	for _, command := range slices.Sorted(maps.Keys(o)) {
		commands = append(commands, record.Command{Words: strings.Fields(command)})
	}
	return commands
}

func (o Outages) crash(arguments []string) {
	delete(o, "thaw "+arguments[0])
	o["start "+arguments[0]] = true
}

func (o Outages) start(arguments []string)  { delete(o, "start "+arguments[0]) }
func (o Outages) freeze(arguments []string) { o["thaw "+arguments[0]] = true }
func (o Outages) thaw(arguments []string)   { delete(o, "thaw "+arguments[0]) }

func (o Outages) node(arguments []string) {
	verb, node := arguments[0], arguments[1]
	if verb == "add" {
		delete(o, "node add "+node)
		return
	}
	// The processes of a machine go and come with it.
	maps.DeleteFunc(o, func(command string, _ bool) bool { return names.ParseProcess(command).Node == node })
	delete(o, "node start "+node)
	switch verb {
	case "stop":
		o["node start "+node] = true
	case "delete":
		o["node add "+node] = true
	}
}
