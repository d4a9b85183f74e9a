//go:build unix

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// checkout is absolute, because the docs' commands run in other folders.
var checkout, _ = filepath.Abs("../..")

// page is a Markdown file, taken apart.
type page struct {
	name, prose string
	snippets    []snippet
}

// snippet is a fenced block, or code within a sentence.
type snippet struct {
	line           int
	language, text string
	inline         bool
	// above is the line before a block.
	above string
}

var codeSpan = regexp.MustCompile("`([^`]+)`")

func checkoutFile(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join(checkout, name))
	require.NoError(t, err)
	return string(data)
}

func manual(t *testing.T) []page {
	names, err := filepath.Glob(filepath.Join(checkout, "docs", "*.md"))
	require.NoError(t, err)
	require.NotEmpty(t, names)
	pages := []page{parsePage("README.md", checkoutFile(t, "README.md"))}
	for _, name := range names {
		name = filepath.Join("docs", filepath.Base(name))
		pages = append(pages, parsePage(name, checkoutFile(t, name)))
	}
	return pages
}

func helpExamples() (pages []page) {
	root := rootCommand()
	for _, command := range append(root.Commands(), root) {
		if command.HasExample() {
			pages = append(pages, page{name: "help/" + command.Name(), snippets: []snippet{{line: 1, language: "sh", text: command.Example}}})
		}
	}
	return pages
}

func parsePage(name, text string) page {
	p := page{name: name}
	var block *snippet
	var previous, paragraph string
	endParagraph := func(next int) {
		for _, at := range codeSpan.FindAllStringSubmatchIndex(paragraph, -1) {
			code := strings.NewReplacer("\n", " ", `\|`, "|").Replace(paragraph[at[2]:at[3]])
			p.snippets = append(p.snippets, snippet{line: next - strings.Count(paragraph[at[0]:], "\n"), text: code, inline: true})
		}
		p.prose, paragraph = p.prose+paragraph+"\n", ""
	}
	for i, line := range strings.Split(text+"\n", "\n") {
		language, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && block == nil:
			endParagraph(i + 1)
			block = &snippet{line: i + 2, language: language, above: previous}
		case fence:
			p.snippets, block = append(p.snippets, *block), nil
		case block != nil:
			block.text += line + "\n"
		case line == "":
			endParagraph(i + 1)
		default:
			paragraph += line + "\n"
		}
		previous = line
	}
	return p
}
