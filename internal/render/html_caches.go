package render

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/tracedata"
)

// cacheEntry is a step number, and what a cache holds of an object from that step on. The second element is the
// index of a revision, or one of unseen and unwatched.
type cacheEntry [2]int

const (
	// unseen means that the object belongs in the cache, but no event about it has arrived yet.
	unseen = -1
	// unwatched means that the process keeps no copy of the object: it is down, it has not listed yet, or its
	// selector excludes the object.
	unwatched = -2
)

// cacheKey identifies the informer that one process has for one kind.
type cacheKey struct{ process, kind string }

// cache is the state of an informer that has started.
type cache struct {
	cacheKey
	lane      int
	namespace string
	// passed is the number of the kind's writes that the watch has moved past. opened is the step that opened the
	// watch.
	passed, opened int
}

type storedRevision struct {
	object   *pageObject
	revision int
}

func (w storedRevision) step() int { return w.object.Revisions[w.revision].Step }

// cacheTracker works out what each process's informers hold, from the lists and watch events that reached the
// process.
type cacheTracker struct {
	objects *catalog
	lanes   laneSet
	caches  map[cacheKey]*cache
	// writes holds each kind's writes so far.
	writes map[string][]storedRevision
}

func trackCaches(steps []tracedata.Step, objects *catalog, lanes laneSet) {
	t := cacheTracker{
		objects: objects, lanes: lanes,
		caches: map[cacheKey]*cache{}, writes: map[string][]storedRevision{},
	}
	initialLists, staleAsOf := initialListReplies(steps), map[int]int{}
	for i := range steps {
		s := &steps[i]
		c := t.caches[cacheKey{s.Process, s.Object.Kind}]
		switch {
		case s.Kind == tracedata.Crash:
			t.crash(s)
		case initialLists[s.N]:
			t.fill(t.open(s), s.N, cmp.Or(staleAsOf[s.Cause], s.Cause))
		case tracedata.IsStaleList(s):
			staleAsOf[s.N] = s.Cause
		case s.Failure != nil:
		case s.Kind == tracedata.APIRequest && s.Verb == "open-watch":
			if c == nil {
				// This informer did not list first, so the watch itself delivers the existing objects.
				c = t.open(s)
				t.fill(c, s.N, -1)
				c.passed = len(t.writes[c.kind])
			}
			c.opened = s.N
		case s.Kind == tracedata.Watch && c != nil && s.Detail == string(watch.Bookmark) && s.Cause == 0:
			// This bookmark marks the end of a watch's initial events.
			t.fill(c, s.N, c.opened)
		case s.Kind == tracedata.Watch && c != nil:
			t.deliver(c, s)
		}
		for _, ref := range slices.Compact(changedObjects(s)) {
			t.write(objects.entry(ref), s.N)
		}
	}
}

// initialListReplies returns the numbers of the replies to lists that are followed by a watch. Any other list is a
// live read, which fills no cache.
func initialListReplies(steps []tracedata.Step) map[int]bool {
	type source struct {
		process string
		of      tracedata.Ref
	}
	initialLists, last := map[int]bool{}, map[source]int{}
	for i := range steps {
		switch s, key := &steps[i], (source{steps[i].Process, steps[i].Object}); {
		case s.Kind == tracedata.APIReply && s.Verb == "list" && s.Failure == nil:
			last[key] = s.N
		case s.Kind == tracedata.APIRequest && s.Verb == "open-watch" && last[key] > 0:
			initialLists[last[key]] = true
			delete(last, key)
		}
	}
	return initialLists
}

func (t *cacheTracker) open(s *tracedata.Step) *cache {
	key := cacheKey{s.Process, s.Object.Kind}
	if t.caches[key] == nil {
		t.caches[key] = &cache{cacheKey: key, lane: t.lanes.byProcess[s.Process], namespace: s.Object.Namespace}
	} else if t.caches[key].namespace != s.Object.Namespace {
		t.caches[key].namespace = ""
	}
	return t.caches[key]
}

// fill sets a cache, from the step now on, to the objects as they were after the step asOf.
func (t *cacheTracker) fill(c *cache, now, asOf int) {
	for _, object := range t.objects.all {
		if object.ref.Kind != c.kind || object.at(now) < 0 {
			continue
		}
		switch then := object.at(asOf); {
		case c.selects(object, then):
			c.set(object, now, then)
		case c.selects(object, object.at(now)):
			c.set(object, now, unseen)
		default:
			c.set(object, now, unwatched)
		}
	}
	writes := t.writes[c.kind]
	c.passed, _ = slices.BinarySearchFunc(writes, asOf+1, func(w storedRevision, step int) int {
		return w.step() - step
	})
}

func (t *cacheTracker) write(object *pageObject, now int) {
	latest := object.at(now)
	t.writes[object.ref.Kind] = append(t.writes[object.ref.Kind], storedRevision{object, latest})
	for key, c := range t.caches {
		if key.kind == object.ref.Kind && c.holds(object) == unwatched && c.selects(object, latest) {
			c.set(object, now, unseen)
		}
	}
}

func (t *cacheTracker) deliver(c *cache, s *tracedata.Step) {
	object := t.objects.byRef[tracedata.Normalize(s.Object)]
	if object == nil || len(object.Revisions) == 0 {
		return
	}
	delivered := object.at(s.N)
	if s.Cause > 0 {
		delivered = object.at(s.Cause)
	}
	// The version finds the revision more exactly than the cause does: one request may write twice, and an event
	// that is sent again has no cause.
	for i := delivered; i >= 0 && s.Detail != string(watch.Deleted); i-- {
		if object.Revisions[i].Version == s.Version {
			delivered = i
			break
		}
	}
	switch {
	case delivered < 0:
	case s.Detail == string(watch.Deleted) && object.Revisions[delivered].object != nil && s.Cause > 0:
		c.set(object, s.N, unwatched)
	case s.Detail == string(watch.Deleted) && s.Cause == 0:
		c.set(object, s.N, object.removalAfter(max(c.holds(object), 0), delivered))
	// If a process has two informers for one kind, the page shows the one that is further ahead.
	case delivered > c.holds(object):
		c.set(object, s.N, delivered)
	}
	if delivered < 0 {
		return
	}
	// A watch delivers writes in order, so any earlier write that it skipped must be outside its selector.
	writes, step := t.writes[c.kind], object.Revisions[delivered].Step
	for ; c.passed < len(writes) && writes[c.passed].step() < step; c.passed++ {
		w := writes[c.passed]
		if held := c.holds(w.object); w.object != object && held < w.revision && held != unwatched {
			c.set(w.object, w.step(), unwatched)
		}
	}
}

// removalAfter finds the first removal among the revisions from first to last.
func (o *pageObject) removalAfter(first, last int) int {
	for i := first; i <= last; i++ {
		if o.Revisions[i].object == nil {
			return i
		}
	}
	return unwatched
}

func (t *cacheTracker) crash(s *tracedata.Step) {
	for key, c := range t.caches {
		if key.process == s.Process {
			delete(t.caches, key)
			for _, object := range t.objects.all {
				c.set(object, s.N, unwatched)
			}
		}
	}
}

// selects reports whether a revision belongs in the cache. A trace does not record selectors, so only the kubelet's
// are known here. The others are inferred in deliver.
func (c *cache) selects(object *pageObject, revision int) bool {
	if revision < 0 || object.Revisions[revision].object == nil {
		return false
	}
	process := names.ParseProcess(c.process)
	node, isKubelet := process.Node, process.Role == names.Kubelet
	switch o := object.Revisions[revision].object.(type) {
	case *corev1.Node:
		return !isKubelet || o.Name == node
	case *corev1.Pod:
		if isKubelet && o.Spec.NodeName != node {
			return false
		}
	}
	return c.namespace == "" || c.namespace == metadata(object.Revisions[revision].object).GetNamespace()
}

func (c *cache) holds(object *pageObject) int {
	if history := object.Caches[c.lane]; len(history) > 0 {
		return history[len(history)-1][1]
	}
	return unwatched
}

func (c *cache) set(object *pageObject, step, revision int) {
	if c.holds(object) == revision {
		return
	}
	if object.Caches == nil {
		object.Caches = map[int][]cacheEntry{}
	}
	// This entry may be dated in the past. It then replaces the later ones, which were only assumptions.
	earlier := slices.DeleteFunc(object.Caches[c.lane], func(b cacheEntry) bool { return b[0] >= step })
	object.Caches[c.lane] = append(earlier, cacheEntry{step, revision})
}
