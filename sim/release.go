package sim

import (
	"github.com/csisim/csisim/internal/release"
	"github.com/csisim/csisim/internal/tracedata"
)

// SetKubernetes chooses the release of Kubernetes. It must be called before any process starts. The trace gets a note,
// from which the checks learn the release.
func (w *World) SetKubernetes(r release.Release) {
	if r.OrDefault() == w.Kubernetes() {
		return
	}
	w.release = r
	w.server.SetRelease(r)
	w.Note(tracedata.ReleaseVerb, string(w.Kubernetes()))
}

// Kubernetes is the release that the world simulates.
func (w *World) Kubernetes() release.Release { return w.release.OrDefault() }

// Release is the release of Kubernetes that the process belongs to.
func (p *Process) Release() release.Release { return p.world.Kubernetes() }
