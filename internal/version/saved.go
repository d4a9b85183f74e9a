package version

import (
	"fmt"
	"strings"
	"sync"
)

// List has a line with the name and version of each part, as a saved failure holds them.
var List = sync.OnceValue(func() string {
	var text strings.Builder
	for _, part := range All() {
		fmt.Fprintln(&text, part.Name, part.Version)
	}
	return text.String()
})

// ChangedSince names the parts that were different when a failure was saved.
func ChangedSince(recorded string) (text string) {
	for _, part := range All() {
		for line := range strings.Lines(recorded) {
			if was, ok := strings.CutPrefix(strings.TrimSpace(line), part.Name+" "); ok && was != part.Version {
				text += fmt.Sprintf("\nit was saved with %s %s, and this is %s", part.Name, was, part.Version)
			}
		}
	}
	return text
}
