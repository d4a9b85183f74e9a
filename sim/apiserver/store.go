package apiserver

import (
	"bytes"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/sim/apiserver/internal/kinds"
)

// The store follows k8s.io/apiserver/pkg/storage/etcd3/store.go. It has no watch cache, so a read is stale only
// if its request sets CachedRevision. It compacts its history by length instead of by age.

// historyLength is how many of a resource's latest writes are always kept, for watches that start at an older version.
const historyLength = 1000

// store takes the place of etcd.
type store struct {
	tables map[schema.GroupVersionResource]*table
	// Events have their own counter, so that one more Event does not change the resourceVersion of every later write.
	revision, eventRevision *uint64
}

func newStore() store {
	return store{tables: map[schema.GroupVersionResource]*table{}, revision: new(uint64(1)), eventRevision: new(uint64(1))}
}

func (s store) table(resource *Resource) *table {
	name := resource.GroupVersionResource
	if resource.Custom {
		name.Version = "" // Custom objects stay in one table when their CRD changes, even if its storage version does.
	}
	t := s.tables[name]
	if t == nil {
		t = &table{revision: s.revision}
		if resource.GroupVersionResource == kinds.Events {
			t.revision = s.eventRevision
		}
		s.tables[name] = t
	}
	t.resource = resource
	return t
}

// table holds one resource's objects.
type table struct {
	resource *Resource
	revision *uint64
	entries  []*entry // sorted by key
	history  []write
	// compacted is the newest revision that has been dropped from history.
	compacted uint64
	watchers  []*watcher
}

// entry is one state of an object. What it holds never changes, except where a field says so.
type entry struct {
	key    string
	object kinds.Object
	// untyped is set for an extension kind. It is the object as a write sees it.
	untyped kinds.Object
	// encoded is what etcd would hold. A write of the same bytes is a no-op.
	encoded []byte
	// creator is the field manager that created the object. It is empty once managedFields have been tracked.
	creator string
	// versions is set if a conversion webhook is served. It has the object in each version, or the webhook's error.
	// Reconvert replaces it, under the server's lock.
	versions map[string]answer
	// selectable is filled in when first needed, under the server's lock.
	selectable selectable
}

// write is a change of one key. One of before and after may be nil.
type write struct {
	revision      uint64
	before, after *entry
}

func key(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "/" + name
}

func search(entries []*entry, key string) (int, bool) {
	return slices.BinarySearchFunc(entries, key, func(e *entry, key string) int { return strings.Compare(e.key, key) })
}

// replace puts after in the place of before.
func replace(entries []*entry, before, after *entry) []*entry {
	if before == nil {
		i, _ := search(entries, after.key)
		return slices.Insert(entries, i, after)
	}
	i, _ := search(entries, before.key)
	if after == nil {
		return slices.Delete(entries, i, i+1)
	}
	entries[i] = after
	return entries
}

func (t *table) find(key string) *entry {
	if i, ok := search(t.entries, key); ok {
		return t.entries[i]
	}
	return nil
}

// at returns the entries as of a revision that has not been compacted.
func (t *table) at(revision uint64) []*entry {
	later := t.since(revision)
	if len(later) == 0 {
		return t.entries
	}
	entries := slices.Clone(t.entries)
	for _, w := range slices.Backward(later) {
		entries = replace(entries, w.after, w.before)
	}
	return entries
}

func (t *table) since(revision uint64) []write {
	i := len(t.history)
	for i > 0 && t.history[i-1].revision > revision {
		i--
	}
	return t.history[i:]
}

func (t *table) commit(before, after *entry) Change {
	*t.revision++
	w := write{revision: *t.revision, before: before, after: after}
	change := Change{Resource: t.resource}
	if before != nil {
		change.Before = before.object
	}
	if after != nil {
		after.object.SetResourceVersion(formatRevision(w.revision))
		if after.untyped != nil {
			after.untyped.SetResourceVersion(formatRevision(w.revision))
		}
		change.After = after.object
	}
	t.entries = replace(t.entries, before, after)
	if len(t.history) == 2*historyLength {
		t.compacted = t.history[historyLength-1].revision
		t.history = slices.Delete(t.history, 0, historyLength)
	}
	t.history = append(t.history, w)
	for _, watcher := range t.watchers {
		watcher.notify(w)
	}
	return change
}

func formatRevision(revision uint64) string { return strconv.FormatUint(revision, 10) }

// save replaces before, which is nil for a creation, and returns what a reader would now get. As with etcd, the object
// is encoded and decoded, which rounds times, makes quantities canonical and drops empty lists.
func (c *call) save(before *entry, object kinds.Object) (kinds.Object, error) {
	after, err := c.encode(object)
	if err != nil {
		return nil, err
	}
	if before != nil && bytes.Equal(before.encoded, after.encoded) {
		return before.as(c.kind), nil
	}
	if before != nil && c.resource.rules.Untyped == nil && len(c.table.entries) >= largeTable {
		shareEqualParts(reflect.ValueOf(after.object).Elem(), reflect.ValueOf(before.object).Elem())
	}
	if err := c.convertForReaders(before, after); err != nil {
		return nil, err
	}
	if tracked := c.PatchType == types.ApplyYAMLPatchType || len(object.GetManagedFields()) > 0; !tracked {
		after.creator = c.FieldManager
		if before != nil {
			after.creator = before.creator
		}
	}
	if !c.DryRun {
		c.response.Changes = append(c.response.Changes, c.table.commit(before, after))
	}
	return after.as(c.kind), after.unreadable(c.kind)
}

// current returns the stored object in the form that a write starts from. It belongs to the store.
func (c *call) current(stored *entry) kinds.Object {
	if stored.untyped != nil {
		return stored.untyped
	}
	return stored.as(c.kind)
}

func (c *call) encode(object kinds.Object) (*entry, error) {
	object, err := c.convert(object, c.table.resource)
	if err != nil {
		return nil, err
	}
	version := object.GetResourceVersion()
	object.SetResourceVersion("")
	stored := c.table.resource.rules.ForWrites()
	encoded, err := stored.Encode(c.kind.ToStored(object))
	object.SetResourceVersion(version)
	if err != nil {
		return nil, err
	}
	decoded, err := stored.Decode(encoded)
	if err != nil {
		return nil, err
	}
	decoded.SetResourceVersion(version)
	saved := &entry{key: key(object.GetNamespace(), object.GetName()), object: decoded, encoded: encoded}
	if c.resource.rules.Extension {
		saved.untyped = decoded
		saved.object, err = c.resource.rules.ToGoType(decoded)
	}
	if err != nil {
		return nil, badRequest("%v", err)
	}
	return saved, nil
}

// remove returns the object's last state, under the revision of its removal.
func (c *call) remove(before *entry) kinds.Object {
	if c.DryRun {
		return before.as(c.kind)
	}
	c.response.Changes = append(c.response.Changes, c.table.commit(before, nil))
	return atRevision(before.as(c.kind), *c.table.revision)
}

func atRevision(object kinds.Object, revision uint64) kinds.Object {
	object = kinds.Copy(object)
	object.SetResourceVersion(formatRevision(revision))
	return object
}
