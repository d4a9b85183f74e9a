package informer

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// formOf is what an object is compared by, which is much cheaper than a deep copy and comparison.
func formOf(object runtime.Object) (form []byte) {
	// A custom type inherits a Marshal from its ObjectMeta, which would leave out the rest.
	if message, ok := object.(interface{ Marshal() ([]byte, error) }); ok && strings.HasPrefix(reflect.TypeOf(object).Elem().PkgPath(), "k8s.io/api/") {
		form, _ = message.Marshal()
	} else {
		form, _ = json.Marshal(object)
	}
	return form
}

// guard remembers each cached object as it arrived.
type guard struct {
	changed func(runtime.Object)
	mu      sync.Mutex
	arrived map[string]arrival
}

type arrival struct {
	object runtime.Object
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
		if !bytes.Equal(formOf(before.object), before.form) {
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
	if typed, ok := object.(runtime.Object); ok && present {
		g.arrived[key] = arrival{typed, formOf(typed)}
	}
}
