package informer

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// sortedIndexer keeps map order from reaching a controller through its listers.
type sortedIndexer struct{ cache.Indexer }

func (s sortedIndexer) List() []any        { return sortObjects(s.Indexer.List()) }
func (s sortedIndexer) ListKeys() []string { return sortStrings(s.Indexer.ListKeys()) }

func (s sortedIndexer) Index(index string, object any) ([]any, error) {
	objects, err := s.Indexer.Index(index, object)
	return sortObjects(objects), err
}

func (s sortedIndexer) ByIndex(index, value string) ([]any, error) {
	objects, err := s.Indexer.ByIndex(index, value)
	return sortObjects(objects), err
}

func (s sortedIndexer) IndexKeys(index, value string) ([]string, error) {
	keys, err := s.Indexer.IndexKeys(index, value)
	return sortStrings(keys), err
}

func (s sortedIndexer) ListIndexFuncValues(index string) []string {
	return sortStrings(s.Indexer.ListIndexFuncValues(index))
}

func sortStrings(keys []string) []string {
	slices.Sort(keys)
	return keys
}

func sortObjects(objects []any) []any {
	slices.SortFunc(objects, func(x, y any) int {
		a, b := x.(metav1.Object), y.(metav1.Object)
		if order := cmp.Compare(a.GetNamespace(), b.GetNamespace()); order != 0 {
			return order
		}
		return cmp.Compare(a.GetName(), b.GetName())
	})
	return objects
}
