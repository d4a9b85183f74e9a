package audit

import (
	"fmt"

	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/version"
)

// modulesOf returns the modules whose code a sidecar runs. Kubernetes itself is a model, which no build can change.
var modulesOf = map[names.Role][]string{
	names.Provisioner:        {"external-provisioner", "sig-storage-lib-external-provisioner"},
	names.Attacher:           {"external-attacher"},
	names.Resizer:            {"external-resizer"},
	names.Snapshotter:        {"external-snapshotter"},
	names.SnapshotController: {"external-snapshotter"},
}

// fixedIn returns the first release without a known bug.
var fixedIn = map[string]version.Part{
	"attacher-stale-finalizer-patch": {Name: "external-attacher", Version: "v4.12.0"},
}

// whyNotIn returns why the bug cannot excuse a finding in this build, or "" if it can. A bug with no known fix is taken
// to be in every release whose trace shows its cause.
func (bug knownBug) whyNotIn(build []version.Part) string {
	for _, module := range modulesOf[bug.blame] {
		for _, part := range build {
			if part.Name != module {
				continue
			}
			release, err := utilversion.ParseSemantic(part.Version)
			if err != nil {
				return fmt.Sprintf("this build replaces %s with other code", module)
			}
			if fix := fixedIn[bug.name]; fix.Name == module && release.AtLeast(utilversion.MustParseSemantic(fix.Version)) {
				return fmt.Sprintf("%s fixed that in %s, and this build has %s", module, fix.Version, part.Version)
			}
		}
	}
	return ""
}
