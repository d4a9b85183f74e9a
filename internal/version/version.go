// Package version says what a build of csisim is made of.
package version

import (
	"reflect"
	"runtime"
	"slices"
	"sync"

	attacher "github.com/kubernetes-csi/external-attacher/v4/pkg/controller"
	provisioner "github.com/kubernetes-csi/external-provisioner/v6/pkg/controller"
	resizer "github.com/kubernetes-csi/external-resizer/v2/pkg/controller"
	snapshotter "github.com/kubernetes-csi/external-snapshotter/v8/pkg/sidecar-controller"
	"k8s.io/client-go/tools/cache"
	library "sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"

	"github.com/csisim/csisim/internal/modversion"
)

// Part is a module that decides how runs go.
type Part struct{ Name, Version string }

// All gives the versions in the running binary, since a user's go.mod may pick others.
func All() []Part { return slices.Clone(all()) }

var all = sync.OnceValue(func() []Part {
	const csisim, sidecars = "github.com/csisim/csisim", "github.com/kubernetes-csi/"
	of := func(module string, function any) string {
		return modversion.Of(module, reflect.ValueOf(function).Pointer())
	}
	return []Part{
		{"csisim", of(csisim, modversion.Of)},
		{"external-provisioner", of(sidecars+"external-provisioner/v6", provisioner.NewCSIProvisioner)},
		{"sig-storage-lib-external-provisioner", of("sigs.k8s.io/sig-storage-lib-external-provisioner/v13", library.NewProvisionController)},
		{"external-attacher", of(sidecars+"external-attacher/v4", attacher.NewCSIAttachController)},
		{"external-resizer", of(sidecars+"external-resizer/v2", resizer.NewResizeController)},
		{"external-snapshotter", of(sidecars+"external-snapshotter/v8", snapshotter.NewCSISnapshotSideCarController)},
		{"client-go", of("k8s.io/client-go", cache.NewIndexer)},
		{"go", runtime.Version()},
	}
})
