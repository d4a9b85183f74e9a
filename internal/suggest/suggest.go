// Package suggest finds the name that a misspelt word was meant to be.
package suggest

import (
	"cmp"
	"fmt"
	"strings"
)

// maxEdits is the most edits that still count as a slip, however long the word.
const maxEdits = 3

// DidYouMean returns ` (did you mean "x"?)` for the candidate closest to word,
// or "" when none is close. Case is ignored, and the order of the candidates
// does not matter: a tie goes to the one nearest in length, then to the one
// that sorts first.
func DidYouMean(word string, candidates []string) string {
	typed := []rune(strings.ToLower(word))
	allowed := min((len(typed)+1)/3, maxEdits)
	best, bestEdits, bestGap := "", allowed+1, 0
	for _, candidate := range candidates {
		meant := []rune(strings.ToLower(candidate))
		gap := max(len(typed)-len(meant), len(meant)-len(typed))
		if candidate == word || gap > allowed {
			continue
		}
		edits := distance(typed, meant)
		if cmp.Or(edits-bestEdits, gap-bestGap, cmp.Compare(candidate, best)) < 0 {
			best, bestEdits, bestGap = candidate, edits, gap
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", best)
}

// distance counts the insertions, deletions, substitutions and swaps of
// neighbours that turn a into b.
func distance(a, b []rune) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range previous {
		previous[j] = j
	}
	for i := 1; i <= len(a); i++ {
		row[0] = i
		for j := 1; j <= len(b); j++ {
			substitution := previous[j-1]
			if a[i-1] != b[j-1] {
				substitution++
			}
			row[j] = min(substitution, previous[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
		older, previous, row = previous, row, older
	}
	return previous[len(b)]
}
