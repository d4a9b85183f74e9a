// Package release lists the releases of Kubernetes that csisim simulates, and how they differ.
//
// A model asks its process whether it has a [Change], and never compares version numbers.
package release

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Release is a minor release of Kubernetes. The zero value says that none was chosen, and behaves as Default.
type Release string

// The releases, named as a user writes them.
const (
	V134 Release = "1.34"
	V137 Release = "1.37"

	Default = V134
)

// known is in order of age.
var known = []Release{V134, V137}

// patches has the patch release that the models follow.
var patches = map[Release]string{V134: "v1.34.3", V137: "v1.37.3"}

// Names lists the releases, oldest first.
func Names() (names []string) {
	for _, r := range known {
		names = append(names, string(r))
	}
	return names
}

// Parse reads a release such as "1.37" or "v1.37".
func Parse(name string) (Release, error) {
	r := Release(strings.TrimPrefix(name, "v"))
	if !slices.Contains(known, r) {
		return "", fmt.Errorf("no Kubernetes release %q; there are %s", name, strings.Join(Names(), ", "))
	}
	return r, nil
}

// OrDefault is Default if no release was chosen.
func (r Release) OrDefault() Release { return cmp.Or(r, Default) }

// GitVersion is what the API server and the kubelet report.
func (r Release) GitVersion() string { return patches[r.OrDefault()] + "+csisim" }

// Has reports whether the release behaves as it does after the change.
func (r Release) Has(change Change) bool {
	return slices.Index(known, r.OrDefault()) >= slices.Index(known, table[change].Since)
}
