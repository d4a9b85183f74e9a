package apiserver

import (
	"crypto/sha256"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/types"
)

// nameGenerator replaces the real server's random UIDs and name suffixes. Each depends only on the object's path and on
// how many objects have had that path or prefix, so it is the same in every schedule.
type nameGenerator struct {
	creations map[string]int
	prefixes  map[string]int
}

func newNameGenerator() nameGenerator {
	return nameGenerator{creations: map[string]int{}, prefixes: map[string]int{}}
}

func digest(text string, count int) [sha256.Size]byte {
	return sha256.Sum256([]byte(text + "#" + strconv.Itoa(count)))
}

// uid is the version 4 UUID of the next object created at path.
func (n nameGenerator) uid(path string) types.UID {
	sum := digest(path, n.creations[path])
	sum[6] = sum[6]&0x0f | 0x40
	sum[8] = sum[8]&0x3f | 0x80
	return types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16]))
}

// generatedName returns the nth name for a generateName prefix. The alphabet and the lengths are those of
// k8s.io/apiserver/pkg/storage/names/generate.go.
func generatedName(prefix string, number int) string {
	const (
		alphabet      = "bcdfghjklmnpqrstvwxz2456789"
		suffixLength  = 5
		longestPrefix = 63 - suffixLength
	)
	sum := digest(prefix, number)
	name := []byte(prefix[:min(len(prefix), longestPrefix)])
	for _, b := range sum[:suffixLength] {
		name = append(name, alphabet[int(b)%len(alphabet)])
	}
	return string(name)
}
