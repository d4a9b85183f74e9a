package main

import (
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/csisim/csisim/internal/script"
)

const helpWidth = 100

var (
	webLink  = regexp.MustCompile(`\[([^\]]+)\]\((https:[^)]+)\)`)
	pageLink = regexp.MustCompile(`\[([^\]]+)\]\(([\w-]+\.md)[^)]*\)`)
)

func scriptTopic() *cobra.Command {
	topic := &cobra.Command{Use: "script", Short: "The commands of the script language"}
	topic.SetHelpFunc(func(command *cobra.Command, _ []string) {
		_, _ = command.OutOrStdout().Write([]byte(plainText(script.Reference()))) // cobra takes no error from help.
	})
	return topic
}

// plainText sets the little Markdown that the script reference uses for a terminal.
func plainText(markdown string) string {
	var blocks []string
	for i, part := range strings.Split(markdown, "```\n") {
		if i%2 == 1 {
			blocks = append(blocks, "    "+strings.ReplaceAll(strings.TrimSuffix(part, "\n"), "\n", "\n    "))
			continue
		}
		for block := range strings.SplitSeq(strings.Trim(part, "\n"), "\n\n") {
			if block != "" {
				blocks = append(blocks, plainBlock(block))
			}
		}
	}
	return strings.Join(blocks, "\n\n") + "\n"
}

func plainBlock(block string) string {
	switch title := strings.TrimLeft(block, "# "); {
	case strings.HasPrefix(block, "    "):
		return block
	case strings.HasPrefix(block, "###"):
		return title + ":"
	case strings.HasPrefix(block, "#"):
		return strings.ToUpper(title)
	case strings.HasPrefix(block, "|"):
		// Cells are too long for columns, so the first heads the others.
		var rows []string
		for _, row := range strings.Split(block, "\n")[2:] {
			first, rest, _ := strings.Cut(strings.Trim(row, "| "), " | ")
			rest = strings.NewReplacer(" | ", ": ", `\|`, "|").Replace(rest)
			rows = append(rows, wrap("    ", strings.NewReplacer("`", "", `\|`, "|").Replace(first)), wrap("        ", rest))
		}
		return strings.Join(rows, "\n")
	}
	return wrap("  ", block)
}

func wrap(indent, prose string) string {
	prose = pageLink.ReplaceAllString(webLink.ReplaceAllString(prose, "$1 ($2)"), "$1 (docs/$2)")
	var lines []string
	for word := range strings.FieldsSeq(prose) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(word) < helpWidth {
			lines[last] += " " + word
		} else {
			lines = append(lines, indent+word)
		}
	}
	return strings.Join(lines, "\n")
}
