// Package compare finds and reports differences between the simulator and a real control plane.
package compare

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Facts is a flattened description of one side, real or simulated, with a value for each dotted path.
type Facts map[string]string

// Add records every leaf of a decoded JSON document under path.
func (f Facts) Add(path string, document any) {
	switch node := document.(type) {
	case map[string]any:
		if len(node) == 0 {
			f[path] = "{}"
		}
		for key, value := range node {
			f.Add(path+"."+key, value)
		}
	case []any:
		if len(node) == 0 {
			f[path] = "[]"
		}
		for i, value := range node {
			f.Add(fmt.Sprintf("%s[%d]", path, i), value)
		}
	case string:
		f[path] = cmp.Or(node, `""`)
	default:
		text, _ := json.Marshal(node) // It came from JSON.
		f[path] = string(text)
	}
}

// Absent is the value of a fact that one side lacks.
const Absent = "(absent)"

// Difference is one fact on which the two sides disagree.
type Difference struct{ Path, Real, Simulated string }

// Differences lists the facts that differ, by path.
func Differences(real, simulated Facts) []Difference {
	all := Facts{}
	maps.Copy(all, real)
	maps.Copy(all, simulated)
	var found []Difference
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if real[path] != simulated[path] {
			found = append(found, Difference{path, cmp.Or(real[path], Absent), cmp.Or(simulated[path], Absent)})
		}
	}
	return found
}
