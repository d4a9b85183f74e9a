package sim

import (
	"cmp"
	"maps"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/csisim/csisim/sim/internal/informer"
)

// NewInformer is cache.NewSharedIndexInformer for a controller under test, and fits controller-runtime's
// cache.Options.NewInformer. Within a simulated process, its lists are sorted, its handlers never race
// with the workers that they wake, and a cached object that is changed in place is a finding.
// Elsewhere it makes client-go's informer.
func NewInformer(source cache.ListerWatcher, example runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
	p := foreignOwner()
	if p == nil {
		return cache.NewSharedIndexInformer(source, example, resync, indexers)
	}
	kind := strings.ToLower(cmp.Or(example.GetObjectKind().GroupVersionKind().Kind, reflect.TypeOf(example).Elem().Name()))
	if resource, ok := p.world.server.Lookup(kind); ok {
		kind = resource.Short
	}
	made := informer.New(foreignClock{informerClock{Process: p}}, kind, withoutJitter(resync), cache.ToListerWatcherWithContext(source))
	informer.Pace(made, func() { p.awaitTurn(kind) })
	p.guard(made, kind)
	indexers = maps.Clone(indexers)
	delete(indexers, cache.NamespaceIndex) // Every informer of ours has it.
	if err := made.AddIndexers(indexers); err != nil {
		p.Exit(err.Error())
	}
	return made
}

// withoutJitter is the roundest period within a tenth of one that controller-runtime has jittered.
func withoutJitter(period time.Duration) time.Duration {
	for _, unit := range []time.Duration{10 * time.Hour, time.Hour, 10 * time.Minute, 5 * time.Minute, time.Minute, 10 * time.Second, 5 * time.Second, time.Second} {
		if round := period.Round(unit); (period - round).Abs() <= round/10 {
			return round
		}
	}
	return period
}

// foreignClock goes on after a crash, for a manager that cannot stop before its caches fill.
type foreignClock struct{ informerClock }

func (c foreignClock) Sleep(name string, d time.Duration) bool {
	if !c.informerClock.Sleep(name, d) {
		time.Sleep(d)
	}
	return true
}
