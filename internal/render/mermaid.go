package render

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/csisim/csisim/internal/terminal"
	"github.com/csisim/csisim/internal/tracedata"
)

// Mermaid refuses a diagram of more than 50,000 characters, and one of a few hundred rows is too long to read.
const (
	mermaidRows  = 150
	mermaidBytes = 40_000
	// A label is wrapped at mermaidColumns, and truncated at mermaidRunes.
	mermaidColumns = 60
	mermaidRunes   = 700
)

// mermaidRow is a line of the story as a Mermaid statement.
type mermaidRow struct {
	text  string
	lanes []int
	// cause marks one of a finding's steps.
	cause bool
}

// WriteMermaid writes the story as a fenced Mermaid sequence diagram, to paste into Markdown. Of a long
// story it keeps the findings' steps and the end, and says what it left out.
func (t Timeline) WriteMermaid(w io.Writer) error {
	lanes, lines, ids := lanesOf(t.Trace), storyLines(t.Trace, false), abbreviations{}
	for _, l := range lines {
		ids.learn(join(" ", l.what, strings.Join(l.result, " "), l.paragraph))
	}
	text := func(plain string) string { return mermaidText(ids.shorten(terminal.OneLine(plain))) }
	var rows []mermaidRow
	for _, l := range lines {
		s := stepNumbered(t.Trace, l.step)
		row := lanes.mermaidRow(l, s, text)
		row.cause = l.describes(s) && slices.ContainsFunc(t.Findings, func(f tracedata.Finding) bool {
			return slices.Contains(f.Steps, l.step)
		})
		rows = append(rows, row)
	}
	for _, finding := range t.Findings {
		rows = append(rows, mermaidRow{text: "Note over " + everyLane + ": " + text("Finding "+finding.String()), cause: true})
	}
	if t.Failure != "" && !t.AtFinding {
		rows = append(rows, mermaidRow{text: "Note over " + everyLane + ": " + text("Result: "+t.Failure), cause: true})
	}

	var body strings.Builder
	used, omitted := map[int]bool{lanes.api: true}, 0
	kept := fitRows(rows)
	for i, row := range rows {
		if !kept[i] {
			omitted++
			continue
		}
		if omitted > 0 {
			fmt.Fprintf(&body, "  Note over %s: … %d of the story's %d lines left out here\n", everyLane, omitted, len(lines))
		}
		omitted = 0
		if row.cause {
			row.text = "rect rgba(255, 170, 0, 0.2)\n    " + row.text + "\n  end"
		}
		body.WriteString("  " + row.text + "\n")
		for _, lane := range row.lanes {
			used[lane] = true
		}
	}
	if omitted > 0 {
		fmt.Fprintf(&body, "  Note over %s: … %d more lines left out\n", everyLane, omitted)
	}

	order := slices.Sorted(maps.Keys(used))
	diagram := "```mermaid\nsequenceDiagram\n"
	for _, lane := range order {
		diagram += fmt.Sprintf("  participant p%d as %s\n", lane, text(lanes.all[lane].Name))
	}
	diagram += strings.ReplaceAll(body.String(), everyLane, fmt.Sprintf("p%d,p%d", order[0], order[len(order)-1]))
	_, err := io.WriteString(w, diagram+"```\n")
	return err
}

// everyLane is a placeholder for the first and the last lane, which are known only when the rows have been chosen.
// Text from the run cannot contain it, because mermaidText escapes braces.
const everyLane = "{lanes}"

func (lanes laneSet) mermaidRow(l line, s *tracedata.Step, text func(string) string) mermaidRow {
	if l.paragraph != "" {
		return mermaidRow{text: "Note over " + everyLane + ": " + text("“"+l.paragraph+"”")}
	}
	label := text(join(": ", clockText(l.time)+" "+l.what, strings.Join(l.result, ", ")))
	if l.listing != "" && s.Verb == "why" {
		listing := strings.Join(strings.Fields(l.listing), " ")
		return mermaidRow{text: "Note over " + everyLane + ": " + text(l.what+": "+listing)}
	}
	from, to := lanes.ends(s)
	if !l.describes(s) || from < 0 || to < 0 {
		lane, found := lanes.byProcess[l.who]
		if !found {
			lane = len(lanes.all) - 1
		}
		return mermaidRow{text: fmt.Sprintf("Note over p%d: %s", lane, label), lanes: []int{lane}}
	}
	arrow := "-"
	if s.Kind == tracedata.APIReply || s.Kind == tracedata.CSIReply || s.Kind == tracedata.Watch {
		from, to, arrow = to, from, "--"
	}
	if hasFailed(s) {
		arrow += "x"
	} else {
		arrow += ">>"
	}
	return mermaidRow{text: fmt.Sprintf("p%d%sp%d: %s", from, arrow, to, label), lanes: []int{from, to}}
}

// fitRows chooses the rows that fit within the limits. The findings' rows come first, and later rows come before
// earlier ones.
func fitRows(rows []mermaidRow) map[int]bool {
	// overhead allows for the participant, the highlight and the note about omitted lines that a row may add.
	const overhead = 120
	kept, size := map[int]bool{}, 0
	for _, causes := range []bool{true, false} {
		for i, row := range slices.Backward(rows) {
			if row.cause != causes {
				continue
			}
			size += len(row.text) + overhead
			if size > mermaidBytes || len(kept) == mermaidRows {
				return kept
			}
			kept[i] = true
		}
	}
	return kept
}

// mermaidText wraps a line, and escapes as entities the characters that Mermaid, HTML or Markdown could interpret.
func mermaidText(text string) string {
	if runes := []rune(text); len(runes) > mermaidRunes {
		text = string(runes[:mermaidRunes]) + "…"
	}
	rows := wrap(text, mermaidColumns)
	for i, row := range rows {
		var out strings.Builder
		for at, r := range row {
			if unicode.IsLetter(r) && r < unicode.MaxLatin1 || unicode.IsDigit(r) ||
				strings.ContainsRune(" .,/-+=@()'_→…“”", r) || strings.HasPrefix(row[at:], ": ") {
				out.WriteRune(r)
			} else {
				fmt.Fprintf(&out, "#%d;", r)
			}
		}
		rows[i] = out.String()
	}
	return strings.Join(rows, "<br>")
}
