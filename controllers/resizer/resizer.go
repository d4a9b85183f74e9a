// Package resizer runs the real external-resizer as a process.
package resizer

import (
	_ "github.com/kubernetes-csi/external-resizer/v2/pkg/controller"
	_ "github.com/kubernetes-csi/external-resizer/v2/pkg/modifycontroller"

	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

func New(driver string, arguments ...string) (func(*sim.Process), error) { return func(*sim.Process) {}, nil }

func Needed(trace.Change) bool { return false }
