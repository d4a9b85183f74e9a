package informer

import (
	"bytes"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// encodable objects can be compared by their protobuf form, which is much cheaper than a deep copy and comparison.
type encodable interface {
	runtime.Object
	Marshal() ([]byte, error)
}

// guard remembers each cached object as it arrived.
type guard struct {
	changed func(runtime.Object)
	mu      sync.Mutex
	arrived map[string]arrival
}

type arrival struct {
	object encodable
	form   []byte
}

// Guard makes an informer from New, before it starts, call changed for a cached object that was
// changed in place. It looks when an object is replaced, and at all of them when check is called.
func Guard(made cache.SharedIndexInformer, changed func(runtime.Object)) (check func()) {
	g := &guard{changed: changed, arrived: map[string]arrival{}}
	made.(*informer).guard = g
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		for key := range g.arrived {
			g.check(key)
		}
	}
}

func (g *guard) check(key string) {
	if before, ok := g.arrived[key]; ok {
		if form, _ := before.object.Marshal(); !bytes.Equal(form, before.form) {
			g.changed(before.object)
			delete(g.arrived, key)
		}
	}
}

func (g *guard) replace(object any, present bool) {
	if g == nil {
		return
	}
	key, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(object) // The store has accepted it.
	g.mu.Lock()
	defer g.mu.Unlock()
	g.check(key)
	delete(g.arrived, key)
	if typed, ok := object.(encodable); ok && present {
		form, _ := typed.Marshal()
		g.arrived[key] = arrival{typed, form}
	}
}
