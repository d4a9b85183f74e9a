// Package version says what a build of csisim is made of.
package version

import (
	"reflect"
	"regexp"
	"runtime"
	"runtime/debug"

	attacher "github.com/kubernetes-csi/external-attacher/v4/pkg/controller"
	provisioner "github.com/kubernetes-csi/external-provisioner/v6/pkg/controller"
	resizer "github.com/kubernetes-csi/external-resizer/v2/pkg/controller"
	snapshotter "github.com/kubernetes-csi/external-snapshotter/v8/pkg/sidecar-controller"
	"k8s.io/client-go/tools/cache"
	library "sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"
)

// Part is a module that decides how runs go.
type Part struct{ Name, Version string }

// All gives the versions in the running binary, since a user's go.mod may pick others.
func All() []Part {
	own := of(of)
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Path == "github.com/csisim/csisim" && info.Main.Version != "" {
		own = info.Main.Version
	}
	return []Part{
		{"csisim", own},
		{"external-provisioner", of(provisioner.NewCSIProvisioner)},
		{"sig-storage-lib-external-provisioner", of(library.NewProvisionController)},
		{"external-attacher", of(attacher.NewCSIAttachController)},
		{"external-resizer", of(resizer.NewResizeController)},
		{"external-snapshotter", of(snapshotter.NewCSISnapshotSideCarController)},
		{"client-go", of(cache.NewIndexer)},
		{"go", runtime.Version()},
	}
}

var inPath = regexp.MustCompile(`@(v\d[^/]*)/`)

// of reads a module's version from the path of one of its functions. Build information
// would be simpler, but test binaries have none.
func of(function any) string {
	entry := reflect.ValueOf(function).Pointer()
	file, _ := runtime.FuncForPC(entry).FileLine(entry)
	if found := inPath.FindStringSubmatch(file); found != nil {
		return found[1]
	}
	return "(devel)"
}
