package informer

import (
	"encoding/json"
	"hash/maphash"
	"reflect"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

var seed = maphash.MakeSeed()

// digest hashes an object's encoding, which is much cheaper than a deep copy and a deep comparison.
func digest(object runtime.Object) uint64 {
	var serialized []byte
	// A custom type inherits a Marshal from its ObjectMeta, which would leave out the rest.
	message, ok := object.(interface{ Marshal() ([]byte, error) })
	if ok && strings.HasPrefix(reflect.TypeOf(object).Elem().PkgPath(), "k8s.io/api/") {
		serialized, _ = message.Marshal()
	} else {
		serialized, _ = json.Marshal(object)
	}
	return maphash.Bytes(seed, serialized)
}

// mutationDetector remembers each cached object as it was when it entered the cache.
type mutationDetector struct {
	changed func(runtime.Object)
	mu      sync.Mutex
	cached  map[string]cachedObject
}

type cachedObject struct {
	object runtime.Object
	digest uint64
}

// DetectMutations makes an informer call changed for a cached object that was changed in place. The informer must come
// from New and must not have started. It checks an object when that is replaced, and all objects when check is called.
func DetectMutations(made cache.SharedIndexInformer, changed func(runtime.Object)) (check func()) {
	d := &mutationDetector{changed: changed, cached: map[string]cachedObject{}}
	made.(*informer).detector = d
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		for key := range d.cached {
			d.check(key)
		}
	}
}

func (d *mutationDetector) check(key string) {
	if before, ok := d.cached[key]; ok {
		if digest(before.object) != before.digest {
			d.changed(before.object)
			delete(d.cached, key)
		}
	}
}

func (d *mutationDetector) replace(object any, present bool) {
	if d == nil {
		return
	}
	key, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(object) // The store has accepted it.
	d.mu.Lock()
	defer d.mu.Unlock()
	d.check(key)
	delete(d.cached, key)
	if typed, ok := object.(runtime.Object); ok && present {
		d.cached[key] = cachedObject{typed, digest(typed)}
	}
}
