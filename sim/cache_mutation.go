package sim

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/csisim/csisim/sim/internal/informer"
	"github.com/csisim/csisim/sim/trace"
)

// Guarded makes the factory's informers report cached objects that are changed in place, as client-go's cache mutation
// detector does. A change is noticed when the object is replaced, or by CheckCaches.
func (f *Informers) Guarded() *Informers {
	f.guarded = true
	return f
}

func (p *Process) detectMutations(guarded cache.SharedIndexInformer, kind string) {
	check := informer.DetectMutations(guarded, func(object runtime.Object) {
		p.world.post(func(m *inboxItems) {
			m.mutations = append(m.mutations, trace.Mutation{Process: p.Name(), Object: refTo(kind, object)})
		})
	})
	p.world.post(func(*inboxItems) { p.cacheChecks = append(p.cacheChecks, check) })
}

// CheckCaches records the objects in guarded caches that have been changed in place.
func (w *World) CheckCaches() {
	for _, p := range w.incarnations {
		for _, check := range p.cacheChecks {
			check()
		}
	}
	w.quiesce()
	w.collectIfLarge()
	if len(w.unrecorded.Mutations) > 0 {
		w.record(&trace.Step{Kind: trace.Time, Time: now()})
	}
}
