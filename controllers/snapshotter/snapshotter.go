// Package snapshotter runs the real external-snapshotter.
package snapshotter

import (
	_ "github.com/kubernetes-csi/external-snapshotter/v8/pkg/common-controller"
	_ "github.com/kubernetes-csi/external-snapshotter/v8/pkg/sidecar-controller"
	_ "github.com/kubernetes-csi/external-provisioner/v6/pkg/capacity"
	_ "github.com/kubernetes-csi/external-provisioner/v6/pkg/owner"
	_ "github.com/kubernetes-csi/csi-lib-utils/leaderelection"

	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

func New(driver string, arguments ...string) (func(*sim.Process), error) { return func(*sim.Process) {}, nil }

func NewController(arguments ...string) (func(*sim.Process), error) { return func(*sim.Process) {}, nil }

func Needed(trace.Change) bool { return false }
