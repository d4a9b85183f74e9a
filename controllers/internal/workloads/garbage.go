package workloads

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - pkg/controller/garbagecollector/garbagecollector.go: attemptToDeleteItem, classifyReferences,
//     processDeletingDependentsItem, orphanDependents
//   - pkg/controller/garbagecollector/graph_builder.go: processGraphChanges
//
// Differs on purpose: there is no separate graph. The informers' indexes by owner serve as one.

// garbageCollector deletes objects whose owners are gone, and handles the finalizers of orphan and foreground
// deletion.
type garbageCollector struct {
	*shared
	loops map[*kind]*loop
}

// item is an object of any watched kind.
type item struct {
	metav1.Object
	kind *kind
}

func addGarbageCollector(c *shared, informers *sim.Informers) {
	g := &garbageCollector{c, map[*kind]*loop{}}
	for _, k := range c.watched {
		g.addKind(k)
	}
	var discovery *loop
	rediscover := func() { discovery.queue.Add("kinds") }
	discovery = c.newLoop(func(context.Context, string) error {
		if err := c.discover(); err != nil {
			return err
		}
		c.onFirstRelation(rediscover)
		for _, k := range c.watchMoreKinds(informers) {
			g.addKind(k)
			c.process.Work(g.loops[k].queue, workers, g.loops[k].process)
			// Owners of this kind could not be checked until now, and may be missing.
			for _, other := range c.watched {
				for _, object := range other.informer.GetStore().List() {
					if dependent := object.(metav1.Object); slices.ContainsFunc(dependent.GetOwnerReferences(), k.isKindOf) {
						g.loops[other].add(dependent)
					}
				}
			}
		}
		informers.Start()
		return nil
	})
	c.process.OnDiscoveryChange(rediscover)
	c.onFirstRelation(rediscover)
}

func (k *kind) isKindOf(owner metav1.OwnerReference) bool { return owner.Kind == k.Kind }

func (g *garbageCollector) addKind(k *kind) {
	g.loops[k] = g.newLoop(func(_ context.Context, key string) error {
		if object := k.cached(key); object != nil {
			return ignoreNotFound(g.sync(item{object, k}))
		}
		return nil
	})
	k.onChange(func(old, current metav1.Object) { g.changed(k, old, current) })
}

func orphaning(object metav1.Object) bool {
	return object.GetDeletionTimestamp() != nil && slices.Contains(object.GetFinalizers(), metav1.FinalizerOrphanDependents)
}

func awaitingDependents(object metav1.Object) bool {
	return object.GetDeletionTimestamp() != nil && slices.Contains(object.GetFinalizers(), metav1.FinalizerDeleteDependents)
}

func (g *garbageCollector) changed(k *kind, old, current metav1.Object) {
	if current != nil && (len(current.GetOwnerReferences()) > 0 || current.GetDeletionTimestamp() != nil) {
		g.loops[k].add(current)
	}
	if old == nil {
		// A dependent that is listed later is queued by its own event.
		old = current
	}
	if current == nil || awaitingDependents(current) {
		for _, dependent := range g.dependents(old) {
			g.loops[dependent.kind].add(dependent)
		}
	}
	for _, reference := range old.GetOwnerReferences() {
		if owner, ok := g.cachedOwner(old, reference); ok && owner.GetDeletionTimestamp() != nil {
			g.loops[owner.kind].add(owner)
		}
	}
}

func (g *garbageCollector) dependents(owner metav1.Object) []item {
	var items []item
	for _, k := range g.watched {
		for _, object := range k.indexed(byOwner, string(owner.GetUID())) {
			items = append(items, item{object, k})
		}
	}
	return items
}

// locate gives a nil kind for a reference that cannot be followed. Such an owner counts as present.
func (g *garbageCollector) locate(dependent metav1.Object, reference metav1.OwnerReference) (*kind, cache.ObjectName) {
	k := g.kindNamed(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind))
	switch {
	case k == nil || k.namespaced && dependent.GetNamespace() == "":
		return nil, cache.ObjectName{}
	case k.namespaced:
		return k, cache.NewObjectName(dependent.GetNamespace(), reference.Name)
	default:
		return k, cache.NewObjectName("", reference.Name)
	}
}

func (g *garbageCollector) cachedOwner(dependent metav1.Object, reference metav1.OwnerReference) (item, bool) {
	k, name := g.locate(dependent, reference)
	if k == nil || k.informer == nil {
		return item{}, false
	}
	owner := k.cached(name.String())
	return item{owner, k}, owner != nil && owner.GetUID() == reference.UID
}

func (g *garbageCollector) sync(it item) error {
	switch {
	case orphaning(it):
		for _, dependent := range g.dependents(it) {
			err := patchMetadata(dependent.kind, dependent, "ownerReferences", withoutOwners(dependent, it.GetUID()))
			if ignoreNotFound(err) != nil {
				return err
			}
		}
		return it.removeFinalizer(metav1.FinalizerOrphanDependents)
	case awaitingDependents(it):
		if slices.ContainsFunc(g.dependents(it), func(dependent item) bool { return dependent.blocks(it) }) {
			return nil
		}
		return it.removeFinalizer(metav1.FinalizerDeleteDependents)
	case it.GetDeletionTimestamp() != nil:
		return nil
	default:
		return g.collect(it)
	}
}

func (it item) blocks(owner item) bool {
	return slices.ContainsFunc(it.GetOwnerReferences(), func(reference metav1.OwnerReference) bool {
		return reference.UID == owner.GetUID() && ptr.Deref(reference.BlockOwnerDeletion, false)
	})
}

func (it item) removeFinalizer(name string) error {
	left := slices.DeleteFunc(slices.Clone(it.GetFinalizers()), func(other string) bool { return other == name })
	return patchMetadata(it.kind, it, "finalizers", left)
}

// absentOwners lists the owners that are gone or are waiting for their dependents to be deleted. An owner that is in
// the cache counts as present. One that is not is looked up in the API server.
func (g *garbageCollector) absentOwners(it item) (lost []types.UID, awaited bool, err error) {
	for _, reference := range it.GetOwnerReferences() {
		k, name := g.locate(it, reference)
		if owner, ok := g.cachedOwner(it, reference); k == nil || ok && !awaitingDependents(owner) {
			continue
		}
		owner, err := k.get(name.Namespace, name.Name)
		switch {
		case apierrors.IsNotFound(err) || err == nil && owner.GetUID() != reference.UID:
			lost = append(lost, reference.UID)
		case err != nil:
			return nil, false, err
		case awaitingDependents(owner):
			lost, awaited = append(lost, reference.UID), true
		case k.informer != nil:
			// An informer that never sees the owner would not report its removal either.
			if _, ok := g.cachedOwner(it, reference); !ok {
				return nil, false, fmt.Errorf("the owner %s %s is not in the cache yet", k.Kind, name)
			}
		}
	}
	return lost, awaited, nil
}

func (g *garbageCollector) collect(it item) error {
	lost, awaited, err := g.absentOwners(it)
	if err != nil || len(lost) == 0 {
		return err
	}
	if left := withoutOwners(it, lost...); len(left) > 0 {
		return patchMetadata(it.kind, it, "ownerReferences", left)
	}
	policy := metav1.DeletePropagationBackground
	switch dependents := g.dependents(it); {
	case awaited && len(dependents) > 0:
		policy = metav1.DeletePropagationForeground
		// If a dependent is also waiting for its dependents, the references may form a cycle that would block for
		// ever.
		if slices.ContainsFunc(dependents, func(dependent item) bool { return awaitingDependents(dependent) }) {
			if owners, changed := unblocked(it); changed {
				return patchMetadata(it.kind, it, "ownerReferences", owners)
			}
		}
	case slices.Contains(it.GetFinalizers(), metav1.FinalizerOrphanDependents):
		policy = metav1.DeletePropagationOrphan
	case slices.Contains(it.GetFinalizers(), metav1.FinalizerDeleteDependents):
		policy = metav1.DeletePropagationForeground
	}
	// The resourceVersion makes the deletion fail if the object has been orphaned or adopted meanwhile.
	options := withUIDPrecondition(it)
	options.PropagationPolicy, options.Preconditions.ResourceVersion = &policy, new(it.GetResourceVersion())
	return it.kind.delete(it, options)
}

func unblocked(it item) (owners []metav1.OwnerReference, changed bool) {
	owners = slices.Clone(it.GetOwnerReferences())
	for i := range owners {
		if ptr.Deref(owners[i].BlockOwnerDeletion, false) {
			owners[i].BlockOwnerDeletion, changed = new(false), true
		}
	}
	return owners, changed
}
