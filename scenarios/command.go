package scenarios

import (
	_ "embed" // For the reference.
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/csisim/csisim/internal/flagtext"
	"github.com/csisim/csisim/internal/suggest"
)

// command is one word of the script language. Help and the reference come from this table.
type command struct {
	name string
	// arguments is the usage line, without the name and the flags.
	arguments string
	// min and max count the arguments. A max of many is no limit.
	min, max int
	help     string
	// method is the Go method that the command calls.
	method string
	// raw commands get their words unparsed, flags and all.
	raw bool
	// define declares the command's flags, and gives the function that reads its arguments.
	define func(flags *pflag.FlagSet) compiler
}

// compiler checks a command's arguments once, before any run.
type compiler func(s *Script, arguments []string) (action, error)

const many = -1

func commands() []command {
	return slices.Concat(setupCommands, objectCommands, nodeCommands, timeCommands, faultCommands, []command{whyCommand, expectCommand})
}

// simply is a command without flags that cannot be wrong before it runs.
func simply(run func(c *Cluster, arguments []string)) func(*pflag.FlagSet) compiler {
	return func(*pflag.FlagSet) compiler {
		return func(_ *Script, arguments []string) (action, error) {
			return func(c *Cluster) { run(c, arguments) }, nil
		}
	}
}

func (s *Script) compile(words []string) (action, error) {
	var names []string
	for _, command := range commands() {
		if command.name == words[0] {
			return command.compile(s, words[1:])
		}
		names = append(names, command.name)
	}
	if words[0] == "kubectl" && len(words) > 1 {
		return nil, fmt.Errorf("leave out \"kubectl\": a line starts with the command, as in %q", words[1])
	}
	return nil, fmt.Errorf("unknown command %q%s; see \"csisim help script\"", words[0], suggest.DidYouMean(words[0], names))
}

func (c command) compile(s *Script, arguments []string) (action, error) {
	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	compile := c.define(flags)
	if !c.raw {
		if err := flags.Parse(arguments); err != nil {
			var known []string
			flags.VisitAll(func(flag *pflag.Flag) { known = append(known, "--"+flag.Name) })
			_, unknown, _ := strings.Cut(err.Error(), "unknown flag: ")
			return nil, fmt.Errorf("%s: %w%s", c.name, err, suggest.DidYouMean(unknown, known))
		}
		arguments = flags.Args()
	}
	if len(arguments) < c.min || c.max != many && len(arguments) > c.max {
		return nil, fmt.Errorf("usage: %s", c.usage())
	}
	return compile(s, arguments)
}

func (c command) usage() string { return strings.TrimSpace(c.name + " " + c.arguments) }

//go:embed reference.md
var introduction string

// Reference is the manual of the script language, as Markdown.
func Reference() string {
	var text strings.Builder
	text.WriteString(introduction)
	for _, command := range commands() {
		flags := pflag.NewFlagSet(command.name, pflag.ContinueOnError)
		flags.SortFlags = false
		command.define(flags)
		fmt.Fprintf(&text, "### %s\n\n    %s\n\n%s In Go: %s.\n\n", command.name, command.usage(), command.help, command.method)
		if usage := flagtext.Usages(flags); usage != "" {
			fmt.Fprintf(&text, "```\n%s```\n\n", usage)
		}
	}
	text.WriteString(expectationReference())
	return text.String()
}
