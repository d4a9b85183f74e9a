// Package memo remembers what pure functions have returned. The runs of a search, and the tests of a package, read the
// same manifests and send mostly the same patches.
package memo

import (
	"crypto/sha256"
	"encoding/binary"
	"sync"

	"k8s.io/utils/lru"
)

// Cache holds the latest results of one function. It is safe for concurrent use.
type Cache[V any] struct {
	budget int

	mutex   sync.Mutex
	results *lru.Cache
	used    int
}

type result[V any] struct {
	value V
	size  int
}

// New makes a cache that holds results for at most budget bytes of inputs. A result is taken to be as large as its
// inputs, within some factor.
func New[V any](budget int) *Cache[V] {
	c := &Cache[V]{budget: budget}
	c.results = lru.NewWithEvictionFunc(0, func(_ lru.Key, evicted any) { c.used -= evicted.(result[V]).size })
	return c
}

// Get returns what compute returns, and calls it only for new inputs. The inputs must cover all that the result depends
// on. Callers share the result, and must not change it.
func (c *Cache[V]) Get(compute func() V, inputs ...[]byte) V {
	key, size := digest(inputs)
	if known, ok := c.results.Get(key); ok {
		return known.(result[V]).value
	}
	value := compute()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if _, added := c.results.Get(key); !added && size <= c.budget {
		c.results.Add(key, result[V]{value, size})
		for c.used += size; c.used > c.budget; {
			c.results.RemoveOldest()
		}
	}
	return value
}

func digest(inputs [][]byte) (sum [sha256.Size]byte, size int) {
	hash := sha256.New()
	for _, input := range inputs {
		// The lengths keep the inputs apart.
		hash.Write(binary.AppendUvarint(sum[:0], uint64(len(input))))
		hash.Write(input)
		size += len(input)
	}
	hash.Sum(sum[:0])
	return sum, size + len(sum)
}
