package script

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/scenarios/bundled"
)

// Bundled names the scenarios that come with csisim.
func Bundled() []string {
	files, _ := fs.Glob(bundled.Files, "*.txtar") // The pattern is well formed.
	for i, file := range files {
		files[i] = strings.TrimSuffix(file, ".txtar")
	}
	slices.Sort(files)
	return files
}

// BundledText gives the script of a bundled scenario, as a start for one's own.
func BundledText(name string) ([]byte, error) {
	if !slices.Contains(Bundled(), name) {
		return nil, fmt.Errorf("%s: no such bundled scenario%s", name, suggestBundled(name))
	}
	return bundled.Files.ReadFile(name + ".txtar")
}

// suggestBundled also knows a scenario by the start of its name, such as lesson-09.
func suggestBundled(name string) string {
	// People leave out a lesson's zero, its number or its title.
	for _, whole := range Bundled() {
		if strings.Contains("-"+whole+"-", "-"+name+"-") || strings.HasPrefix(strings.Replace(whole, "-0", "-", 1), name+"-") {
			return fmt.Sprintf(" (did you mean %q?)", whole)
		}
	}
	return cmp.Or(suggest.DidYouMean(name, Bundled()), `; "csisim list" shows the bundled ones`)
}
