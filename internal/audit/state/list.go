package state

import (
	"iter"
	"slices"
)

// List is a read-only view of records, oldest first. A slice would let a check overwrite its elements.
type List[T any] struct{ items []T }

// Len returns the number of records.
func (l List[T]) Len() int { return len(l.items) }

// At returns the record at an index.
func (l List[T]) At(i int) T { return l.items[i] }

// Last returns the newest record, or the zero value if there is none.
func (l List[T]) Last() (last T) {
	if len(l.items) > 0 {
		last = l.items[len(l.items)-1]
	}
	return last
}

// All iterates from the oldest record to the newest.
func (l List[T]) All() iter.Seq[T] { return slices.Values(l.items) }

// Backward iterates from the newest record to the oldest.
func (l List[T]) Backward() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, item := range slices.Backward(l.items) {
			if !yield(item) {
				return
			}
		}
	}
}

// Any reports whether some record matches.
func (l List[T]) Any(match func(T) bool) bool { return slices.ContainsFunc(l.items, match) }

// Find returns the oldest record that matches, or the zero value if none does.
func (l List[T]) Find(match func(T) bool) (found T) {
	if at := slices.IndexFunc(l.items, match); at >= 0 {
		found = l.items[at]
	}
	return found
}
