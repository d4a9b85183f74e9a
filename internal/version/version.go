// Package version says what a build of csisim is made of.
package version

import (
	"os"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	attacher "github.com/kubernetes-csi/external-attacher/v4/pkg/controller"
	provisioner "github.com/kubernetes-csi/external-provisioner/v6/pkg/controller"
	resizer "github.com/kubernetes-csi/external-resizer/v2/pkg/controller"
	snapshotter "github.com/kubernetes-csi/external-snapshotter/v8/pkg/sidecar-controller"
	"k8s.io/client-go/tools/cache"
	library "sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"
)

// Part is a module that decides how runs go.
type Part struct{ Name, Version string }

// devel is the version of code that is no release of its module: a checkout, or a fork that replaces it.
const devel = "(devel)"

// All gives the versions in the running binary, since a user's go.mod may pick others.
func All() []Part { return slices.Clone(all()) }

var all = sync.OnceValue(func() []Part {
	const csisim, sidecars = "github.com/csisim/csisim", "github.com/kubernetes-csi/"
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = &debug.BuildInfo{}
	}
	of := func(module string, function any) string { return find(info, module, fileOf(function)) }
	return []Part{
		{"csisim", of(csisim, fileOf)},
		{"external-provisioner", of(sidecars+"external-provisioner/v6", provisioner.NewCSIProvisioner)},
		{"sig-storage-lib-external-provisioner", of("sigs.k8s.io/sig-storage-lib-external-provisioner/v13", library.NewProvisionController)},
		{"external-attacher", of(sidecars+"external-attacher/v4", attacher.NewCSIAttachController)},
		{"external-resizer", of(sidecars+"external-resizer/v2", resizer.NewResizeController)},
		{"external-snapshotter", of(sidecars+"external-snapshotter/v8", snapshotter.NewCSISnapshotSideCarController)},
		{"client-go", of("k8s.io/client-go", cache.NewIndexer)},
		{"go", runtime.Version()},
	}
})

func fileOf(function any) string {
	entry := reflect.ValueOf(function).Pointer()
	file, _ := runtime.FuncForPC(entry).FileLine(entry)
	return file
}

// find gives the version of a module. The build information of a test binary lists no
// dependencies, so there it goes by the path of one of the module's source files.
func find(info *debug.BuildInfo, module, file string) string {
	if info.Main.Path == module && info.Main.Version != "" {
		return info.Main.Version
	}
	for _, dependency := range info.Deps {
		switch {
		case dependency.Path != module:
		case dependency.Replace == nil:
			return dependency.Version
		case dependency.Replace.Path == module:
			return dependency.Replace.Version
		default:
			return devel
		}
	}
	if _, rest, cached := strings.Cut(file, module+"@"); cached {
		version, _, _ := strings.Cut(rest, "/")
		return version
	}
	if root, _, vendored := strings.Cut(file, "/vendor/"+module+"/"); vendored {
		return inVendor(root+"/vendor/modules.txt", module)
	}
	return devel
}

// inVendor reads the line "# MODULE VERSION", which for a replaced module goes on with "=> PATH [VERSION]".
func inVendor(list, module string) string {
	data, _ := os.ReadFile(list) // Without the list, the version is unknown.
	for line := range strings.Lines(string(data)) {
		switch words := strings.Fields(line); {
		case len(words) < 3 || words[0] != "#" || words[1] != module:
		case len(words) == 3:
			return words[2]
		case len(words) == 6 && words[4] == module:
			return words[5]
		}
	}
	return devel
}
