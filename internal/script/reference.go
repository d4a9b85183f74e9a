package script

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/csisim/csisim/internal/flagtext"
)

//go:embed reference.md
var introduction string

// Reference is the manual of the script language, as Markdown.
func Reference() string {
	var text strings.Builder
	text.WriteString(introduction)
	for _, command := range commands {
		fmt.Fprintf(&text, "### %s\n\n    %s\n\n%s In Go: %s.\n\n", command.name, command.usage(), command.help, command.method)
		if usage := flagtext.Usages(command.flags()); usage != "" {
			fmt.Fprintf(&text, "```\n%s```\n\n", usage)
		}
	}
	text.WriteString(expectationReference())
	return text.String()
}

func expectationReference() string {
	text := "| `expect ...` | Holds if |\n|---|---|\n"
	for _, e := range expectations {
		text += fmt.Sprintf("| `%s` | %s |\n", e.usage, e.help)
	}
	return text
}

// Help is the reference of one command, as the prompt shows it.
func Help(verb string) (text string, ok bool) {
	command, ok := commandNamed(verb)
	if !ok {
		return "", false
	}
	details := flagtext.Usages(command.flags())
	if verb == expectCommand.name {
		details = expectationReference()
	}
	return strings.TrimSpace(command.usage() + "\n\n" + Wrap(command.help, 100) + "\n\n" + details), true
}

// Syntax gives the usage line of a command's arguments, and its flags.
func Syntax(verb string) (arguments string, flags *pflag.FlagSet, ok bool) {
	command, ok := commandNamed(verb)
	if !ok {
		return "", nil, false
	}
	return command.arguments, command.flags(), true
}

// Expectations gives the usage line of each thing that a script can expect.
func Expectations() (usages []string) {
	for _, e := range expectations {
		usages = append(usages, e.usage)
	}
	return usages
}
