package explore

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// Depth counts the systematic runs that have one number of perturbations.
type Depth struct {
	Depth int `json:"depth"`
	Tried int `json:"tried"`
	// Total is a lower bound unless Exact, because the runs of a depth are found by making those of the depth before.
	Total int  `json:"total"`
	Exact bool `json:"exact"`
}

// Site counts the runs that reached one write, call or pause point of the user's code, and those of them that failed
// it, delayed it, or crashed the code there.
type Site struct {
	Reached int `json:"reached"`
	Failed  int `json:"failed"`
	Delayed int `json:"delayed"`
	Crashed int `json:"crashed"`
}

// CompleteDepth is the greatest N for which every run with up to N perturbations was tried.
func (r *Report) CompleteDepth() int {
	for i, d := range r.Systematic {
		if !d.Exact || d.Tried < d.Total {
			return i
		}
	}
	return len(r.Systematic)
}

// fallsShort reports whether the search was to exhaust a depth, and did not. One shard is not expected to.
func (r *Report) fallsShort() bool {
	_, lacks := r.lacking()
	return r.CompleteDepth() < r.Exhaust && !lacks
}

func (d Depth) progress() string {
	if d.Exact {
		return fmt.Sprintf("%d of %d", d.Tried, d.Total)
	}
	return fmt.Sprintf("%d of at least %d", d.Tried, d.Total)
}

// covered says in a phrase what the runs amount to.
func (r *Report) covered() string {
	phrase := "covers only a sample of runs"
	if complete := r.CompleteDepth(); complete > 0 {
		phrase = "covers every run with up to " + several(complete, "perturbation")
	} else if len(r.Systematic) > 0 {
		phrase = "covers " + r.Systematic[0].progress() + " runs with 1 perturbation"
	}
	if r.NoFaults {
		phrase += ", without faults"
	}
	if _, lacks := r.lacking(); lacks {
		phrase += ", in this shard"
	}
	return phrase
}

func (p *page) systematic(r *Report) {
	var depths []string
	for _, d := range r.Systematic {
		if d.Tried > 0 || d.Depth <= max(1, r.Exhaust) {
			depths = append(depths, fmt.Sprintf("depth %d, %s", d.Depth, d.progress()))
		}
	}
	if len(depths) > 0 {
		p.line("Systematic runs: %s", strings.Join(depths, "; "))
	}
	if len(r.Sites) == 0 {
		return
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "\treached\tfailed\tdelayed\tcrashed")
	for _, name := range slices.Sorted(maps.Keys(r.Sites)) {
		site := r.Sites[name]
		_, _ = fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\n", strings.Join(strings.Fields(name), " "), site.Reached,
			orNever(site.Failed), orNever(site.Delayed), orNever(site.Crashed))
	}
	_ = table.Flush() // A Builder takes every write.
	p.line("Runs that disturbed each write, call and pause point of your code:")
	p.indented(text.String())
}

func orNever(count int) string {
	if count == 0 {
		return "never"
	}
	return fmt.Sprint(count)
}
