package memo

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
)

// counter makes a function that says how many results have been computed, as of the one for its inputs.
func counter(budget int) func(inputs ...[]byte) int {
	cache, calls := New[int](budget), 0
	return func(inputs ...[]byte) int {
		return cache.Get(func() int { calls++; return calls }, inputs...)
	}
}

func TestOnlyNewInputsAreComputed(t *testing.T) {
	get := counter(1000)
	assert.Equal(t, 1, get([]byte("ab"), []byte("c")))
	assert.Equal(t, 2, get([]byte("a"), []byte("bc")))
	assert.Equal(t, 3, get([]byte("abc")))
	assert.Equal(t, 1, get([]byte("ab"), []byte("c")))
}

func TestTheLeastRecentlyUsedResultMakesRoom(t *testing.T) {
	get := counter(1000)
	input := func(letter string, size int) []byte { return bytes.Repeat([]byte(letter), size) }
	get(input("a", 400))
	get(input("b", 400))
	get(input("a", 400))
	get(input("c", 400))
	assert.Equal(t, 4, get(input("d", 2000)))
	assert.Equal(t, 5, get(input("d", 2000)), "it does not fit")
	assert.Equal(t, 1, get(input("a", 400)))
	assert.Equal(t, 6, get(input("b", 400)))
}
