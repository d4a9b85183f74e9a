package workloads

import (
	"fmt"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/release"
)

// Upstream: at v1.37.
//   - pkg/controller/util/consistency/consistency.go: WroteAt, EnsureReady, Clear
//
// Differs on purpose: an owner's own status is left out, because isStale covers that in every release.

// ownWrites holds, by the key of a StatefulSet or ReplicaSet, its latest write of a pod and of a claim.
type ownWrites struct {
	*shared
	versions map[string]map[*kind]uint64
}

func (c *shared) newOwnWrites() ownWrites { return ownWrites{c, map[string]map[*kind]uint64{}} }

func (w ownWrites) record(owner metav1.Object, k *kind, written metav1.Object) {
	if !w.process.Release().Has(release.WorkloadsAwaitOwnWrites) {
		return
	}
	key := keyOf(owner)
	if w.versions[key] == nil {
		w.versions[key] = map[*kind]uint64{}
	}
	w.versions[key][k] = versionNumber(written.GetResourceVersion())
}

// ensureCached fails until the caches have all that was written for an owner.
func (w ownWrites) ensureCached(key string) error {
	for _, k := range []*kind{w.pods, w.claims} {
		if cached, written := versionNumber(k.informer.LastSyncResourceVersion()), w.versions[key][k]; cached < written {
			return fmt.Errorf("the cache of %s is at version %d, and the last write was %d", k.resource.Resource, cached, written)
		}
	}
	delete(w.versions, key)
	return nil
}

func versionNumber(resourceVersion string) uint64 {
	number, _ := strconv.ParseUint(resourceVersion, 10, 64) // The API server gives only numbers.
	return number
}
