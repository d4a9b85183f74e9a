package trace

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// belief is a step's number, and what a cache holds of an object from then on: the index of a revision, unseen or unwatched.
type belief [2]int

const (
	// unseen is an object that the cache should have, and has not heard of.
	unseen = -1
	// unwatched is an object that the process keeps no copy of: it is down, has not listed yet, or its selector leaves the object out.
	unwatched = -2
)

// feed is one process's list and watch of one kind.
type feed struct{ process, kind string }

// cache is a feed that has been filled.
type cache struct {
	feed
	lane      int
	namespace string
	// passed counts the kind's writes that the feed has gone by, and opened is the step that opened its watch.
	passed, opened int
}

type stored struct {
	object   *pageObject
	revision int
}

func (w stored) step() int { return w.object.Revisions[w.revision].Step }

// cacheFollower works out what each process's informers hold, from the lists and the watch events that reached it.
type cacheFollower struct {
	objects *catalog
	lanes   laneSet
	caches  map[feed]*cache
	// writes holds each kind's writes so far.
	writes map[string][]stored
}

func followCaches(t Trace, objects *catalog, lanes laneSet) {
	f := cacheFollower{objects: objects, lanes: lanes, caches: map[feed]*cache{}, writes: map[string][]stored{}}
	fills := fillingLists(t)
	for i := range t {
		s := &t[i]
		c := f.caches[feed{s.Process, s.Object.Kind}]
		switch {
		case s.Kind == Crash:
			f.crash(s)
		case fills[s.N]:
			f.fill(f.open(s), s.N, s.Cause)
		case s.Failure != nil:
		case s.Kind == APIRequest && s.Verb == "open-watch":
			if c == nil {
				// Without a list, the watch itself brings what there is.
				c = f.open(s)
				f.fill(c, s.N, -1)
				c.passed = len(f.writes[c.kind])
			}
			c.opened = s.N
		case s.Kind == Watch && c != nil && s.Detail == "BOOKMARK" && s.Cause == 0:
			// It ends a watch's initial events.
			f.fill(c, s.N, c.opened)
		case s.Kind == Watch && c != nil:
			f.deliver(c, s)
		}
		for _, ref := range slices.Compact(changedObjects(s)) {
			f.write(objects.entry(ref), s.N)
		}
	}
}

// fillingLists gives the replies to the lists that a watch follows. Any other list is a live read, which no cache keeps.
func fillingLists(t Trace) map[int]bool {
	type source struct {
		process string
		of      Ref
	}
	fills, last := map[int]bool{}, map[source]int{}
	for i := range t {
		switch s, key := &t[i], (source{t[i].Process, t[i].Object}); {
		case s.Kind == APIReply && s.Verb == "list" && s.Failure == nil:
			last[key] = s.N
		case s.Kind == APIRequest && s.Verb == "open-watch" && last[key] > 0:
			fills[last[key]] = true
			delete(last, key)
		}
	}
	return fills
}

func (f *cacheFollower) open(s *Step) *cache {
	key := feed{s.Process, s.Object.Kind}
	if f.caches[key] == nil {
		f.caches[key] = &cache{feed: key, lane: f.lanes.byProcess[s.Process], namespace: s.Object.Namespace}
	} else if f.caches[key].namespace != s.Object.Namespace {
		f.caches[key].namespace = ""
	}
	return f.caches[key]
}

// fill gives a cache the objects as they were after an earlier step.
func (f *cacheFollower) fill(c *cache, now, asOf int) {
	for _, object := range f.objects.all {
		if object.ref.Kind != c.kind || object.at(now) < 0 {
			continue
		}
		switch then := object.at(asOf); {
		case c.selects(object, then):
			c.believe(object, now, then)
		case c.selects(object, object.at(now)):
			c.believe(object, now, unseen)
		default:
			c.believe(object, now, unwatched)
		}
	}
	writes := f.writes[c.kind]
	c.passed, _ = slices.BinarySearchFunc(writes, asOf+1, func(w stored, step int) int { return w.step() - step })
}

func (f *cacheFollower) write(object *pageObject, now int) {
	latest := object.at(now)
	f.writes[object.ref.Kind] = append(f.writes[object.ref.Kind], stored{object, latest})
	for key, c := range f.caches {
		if key.kind == object.ref.Kind && c.holds(object) == unwatched && c.selects(object, latest) {
			c.believe(object, now, unseen)
		}
	}
}

func (f *cacheFollower) deliver(c *cache, s *Step) {
	object := f.objects.byRef[s.Object.short()]
	if object == nil || len(object.Revisions) == 0 {
		return
	}
	brought := object.at(s.N)
	if s.Cause > 0 {
		brought = object.at(s.Cause)
	}
	// One request may write twice, and an event that is sent again has no cause.
	for i := brought; i >= 0 && s.Detail != deleted; i-- {
		if object.Revisions[i].Version == s.Version {
			brought = i
			break
		}
	}
	switch {
	case brought < 0:
	case s.Detail == deleted && object.Revisions[brought].object != nil && s.Cause > 0:
		c.believe(object, s.N, unwatched)
	case s.Detail == deleted && s.Cause == 0:
		c.believe(object, s.N, object.removalAfter(max(c.holds(object), 0), brought))
	// Of two informers of one kind, the one that is ahead counts.
	case brought > c.holds(object):
		c.believe(object, s.N, brought)
	}
	// A watch keeps the order of writes, so those that it went by are outside its selector.
	for writes := f.writes[c.kind]; brought >= 0 && c.passed < len(writes) && writes[c.passed].step() < object.Revisions[brought].Step; c.passed++ {
		if w := writes[c.passed]; w.object != object && c.holds(w.object) < w.revision && c.holds(w.object) != unwatched {
			c.believe(w.object, w.step(), unwatched)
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

func (f *cacheFollower) crash(s *Step) {
	for key, c := range f.caches {
		if key.process == s.Process {
			delete(f.caches, key)
			for _, object := range f.objects.all {
				c.believe(object, s.N, unwatched)
			}
		}
	}
}

// selects reports whether a revision belongs in the cache. A trace records no selectors, so only a kubelet's are known beforehand.
func (c *cache) selects(object *pageObject, revision int) bool {
	if revision < 0 || object.Revisions[revision].object == nil {
		return false
	}
	node, isKubelet := strings.CutPrefix(c.process, "kubelet@")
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
	if beliefs := object.Beliefs[c.lane]; len(beliefs) > 0 {
		return beliefs[len(beliefs)-1][1]
	}
	return unwatched
}

func (c *cache) believe(object *pageObject, step, revision int) {
	if c.holds(object) == revision {
		return
	}
	if object.Beliefs == nil {
		object.Beliefs = map[int][]belief{}
	}
	// What is learnt about the past replaces what was supposed since.
	earlier := slices.DeleteFunc(object.Beliefs[c.lane], func(b belief) bool { return b[0] >= step })
	object.Beliefs[c.lane] = append(earlier, belief{step, revision})
}
