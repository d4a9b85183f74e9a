package why

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// link is one fact, with the facts that account for it. One without causes is a root.
type link struct {
	text   string
	causes []link
}

func say(format string, values ...any) link { return link{text: fmt.Sprintf(format, values...)} }

func (l link) because(causes ...link) link {
	l.causes = append(l.causes, causes...)
	return l
}

// maxBranches keeps an answer short enough to read.
const maxBranches = 5

func few(links []link) []link {
	if len(links) <= maxBranches {
		return links
	}
	return append(links[:maxBranches:maxBranches], say("and %d more", len(links)-maxBranches))
}

// each follows only the first few, so that nothing untold is later referred to.
func each[T any](items []T, follow func(T) link) (links []link) {
	for _, item := range items[:min(len(items), maxBranches)] {
		links = append(links, follow(item))
	}
	if len(items) > maxBranches {
		links = append(links, say("and %d more", len(items)-maxBranches))
	}
	return links
}

func render(chains []link) string {
	var lines []string
	var draw func(l link, first, rest string)
	draw = func(l link, first, rest string) {
		lines = append(lines, first+printable(l.text))
		for i, cause := range l.causes {
			if i < len(l.causes)-1 {
				draw(cause, rest+"├ ", rest+"│ ")
			} else {
				draw(cause, rest+"└ ", rest+"  ")
			}
		}
	}
	for _, chain := range chains {
		draw(chain, "", "")
	}
	return strings.Join(lines, "\n")
}

var (
	// generatedName is shortened as in the story. Scripts accept the short form.
	generatedName = regexp.MustCompile(`\b((?:pvc|csi|snapshot|snapcontent)-[0-9a-f]{8})(?:[0-9a-f]{56}|(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b`)
	rpcError      = regexp.MustCompile(`rpc error: code = (\w+) desc = `)
)

// printable keeps a link on one line, and users' text from steering a terminal.
func printable(text string) string {
	text = rpcError.ReplaceAllString(generatedName.ReplaceAllString(text, "$1"), "$1: ")
	var out strings.Builder
	for _, r := range strings.Join(strings.Fields(text), " ") {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

func times(n int) string {
	if n == 1 {
		return "once"
	}
	return fmt.Sprintf("%d times", n)
}

// clock reads as the story's first column does.
func clock(t time.Duration) string {
	if t < time.Minute {
		return fmt.Sprintf("%.3fs", t.Truncate(time.Millisecond).Seconds())
	}
	return t.Truncate(time.Millisecond).String()
}
