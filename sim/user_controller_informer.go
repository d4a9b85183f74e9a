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

// NewInformer replaces cache.NewSharedIndexInformer in a controller under test, and fits controller-runtime's
// cache.Options.NewInformer. In a simulated process, the informer's lists are sorted, its handlers never race with the
// workers that they wake, and a cached object that is changed in place is reported as a finding. Outside a simulation
// it returns client-go's informer.
func NewInformer(
	source cache.ListerWatcher, example runtime.Object, resync time.Duration, indexers cache.Indexers,
) cache.SharedIndexInformer {
	p := currentUserController()
	if p == nil {
		return cache.NewSharedIndexInformer(source, example, resync, indexers)
	}
	kind := strings.ToLower(cmp.Or(example.GetObjectKind().GroupVersionKind().Kind, reflect.TypeOf(example).Elem().Name()))
	if resource, ok := p.world.server.Lookup(kind); ok {
		kind = resource.Short
	}
	clock := userControllerClock{informerClock{Process: p}}
	made := p.newInformer(clock, kind, withoutJitter(resync), cache.ToListerWatcherWithContext(source))
	informer.BeforeNotify(made, func() { p.waitAtGate(kind) })
	p.detectMutations(made, kind)
	indexers = maps.Clone(indexers)
	delete(indexers, cache.NamespaceIndex) // Every informer of ours has it.
	if err := made.AddIndexers(indexers); err != nil {
		p.Exit(err.Error())
	}
	return made
}

// withoutJitter undoes the jitter of up to a tenth that controller-runtime adds to a resync period. It gives the
// roundest period that is so close.
func withoutJitter(period time.Duration) time.Duration {
	for _, unit := range []time.Duration{
		10 * time.Hour, time.Hour, 10 * time.Minute, 5 * time.Minute, time.Minute,
		10 * time.Second, 5 * time.Second, time.Second,
	} {
		if round := period.Round(unit); (period - round).Abs() <= round/10 {
			return round
		}
	}
	return period
}

// userControllerClock keeps an informer retrying after a crash, because a manager cannot stop before its caches are
// synced.
type userControllerClock struct{ informerClock }

func (c userControllerClock) Sleep(name string, d time.Duration) bool {
	if alive := c.informerClock.Sleep(name, d); !alive {
		time.Sleep(d)
	}
	return true
}
