package apiserver

import (
	"crypto/sha256"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/types"
)

// names stands in for the real server's randomness. A name or UID depends only on how often it
// was asked for, not on what else happened, so it is the same in every schedule.
type names struct {
	creations map[string]int
	prefixes  map[string]int
}

func newNames() names { return names{creations: map[string]int{}, prefixes: map[string]int{}} }

func digest(text string, count int) [sha256.Size]byte {
	return sha256.Sum256([]byte(text + "#" + strconv.Itoa(count)))
}

// uid is the version 4 UUID of the next object created at path.
func (n names) uid(path string) types.UID {
	sum := digest(path, n.creations[path])
	sum[6] = sum[6]&0x0f | 0x40
	sum[8] = sum[8]&0x3f | 0x80
	return types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16]))
}

// generatedName is the name with the given number among those that start with prefix.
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
