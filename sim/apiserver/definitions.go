package apiserver

import (
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/sim/apiserver/internal/kinds"
)

// A real server has controllers that accept the names of a CustomResourceDefinition (CRD), establish it, and delete its
// objects before it is removed. This file follows
// k8s.io/apiextensions-apiserver/pkg/controller/status/naming_controller.go,
// k8s.io/apiextensions-apiserver/pkg/controller/establish/establishing_controller.go and
// k8s.io/apiextensions-apiserver/pkg/controller/finalizer/crd_finalizer.go. Unlike them, it makes its writes within the
// request that calls for them.

type condition = apiextensionsv1.CustomResourceDefinitionCondition

// reconcileCRDs does the work of those controllers after a request has written a CRD or removed a custom object.
func (c *call) reconcileCRDs() error {
	if c.kind.Untyped == nil || len(c.response.Changes) == 0 {
		return nil
	}
	removed := slices.ContainsFunc(c.response.Changes, func(change Change) bool { return change.After == nil })
	if c.resource.Custom && !removed {
		return nil
	}
	controller, err := c.server.begin(Request{Verb: Update, Resource: kinds.Definitions})
	if err != nil {
		return err
	}
	defer func() { c.response.Changes = append(c.response.Changes, controller.response.Changes...) }()
	// Terminating CRDs are handled first, because removing one frees its names for the others.
	for _, entry := range slices.Clone(controller.table.entries) {
		if slices.Contains(entry.object.GetFinalizers(), apiextensionsv1.CustomResourceCleanupFinalizer) &&
			entry.object.GetDeletionTimestamp() != nil {
			if err := controller.finalizeCRD(entry); err != nil {
				return err
			}
		}
	}
	if c.resource.Custom && len(controller.response.Changes) == 0 {
		return nil
	}
	for _, entry := range slices.Clone(controller.table.entries) {
		object := kinds.EditedDefinition(entry.object, func(definition *kinds.Definition) { establish(definition, controller.definitions()) })
		if reflect.DeepEqual(object, entry.object) {
			continue // This is much quicker than finding that it encodes to the same bytes.
		}
		if _, err := controller.save(entry, object); err != nil {
			return err
		}
	}
	return c.server.serveCRDs(controller.definitions())
}

func (c *call) definitions() (all []*kinds.Definition) {
	for _, entry := range c.table.entries {
		all = append(all, kinds.AsDefinition(entry.object))
	}
	return all
}

// serveCRDs replaces the catalog with one that has the built-in kinds and those of these CRDs.
func (s *Server) serveCRDs(definitions []*kinds.Definition) error {
	next := catalogWith(definitions)
	s.catalog.Store(next)
	// The real server prunes and defaults objects as it reads them from etcd, so a new schema applies to stored objects
	// at once.
	for _, resource := range next.stored {
		t := s.tableOf(resource)
		for i, old := range t.entries {
			// Only a webhook can convert an object that was stored in an earlier storage version.
			stored := resource.rules
			for _, version := range next.versions[resource.GroupResource()] {
				if old.versions != nil && isIn(old.object, version.rules) {
					stored = version.rules
				}
			}
			object, err := stored.Decode(old.encoded)
			if err != nil {
				return err
			}
			object.SetResourceVersion(old.object.GetResourceVersion())
			t.entries[i] = &entry{key: old.key, object: object, encoded: old.encoded, creator: old.creator, versions: old.versions}
		}
	}
	return nil
}

// establish accepts each name that no other CRD in the group has, and sets the conditions to match.
func establish(definition *kinds.Definition, all []*kinds.Definition) {
	var resources, kindNames []string
	for _, other := range all {
		if names := other.Status.AcceptedNames; other.Spec.Group == definition.Spec.Group && other.Name != definition.Name {
			resources = append(append(resources, names.Plural, names.Singular), names.ShortNames...)
			kindNames = append(kindNames, names.Kind, names.ListKind)
		}
	}
	namesAccepted := condition{Type: apiextensionsv1.NamesAccepted, Status: apiextensionsv1.ConditionTrue,
		Reason: "NoConflicts", Message: "no conflicts found"}
	free := func(reason string, taken []string, names ...string) bool {
		at := slices.IndexFunc(names, func(name string) bool { return slices.Contains(taken, name) })
		if at >= 0 {
			namesAccepted.Status, namesAccepted.Reason, namesAccepted.Message = apiextensionsv1.ConditionFalse, reason, fmt.Sprintf("%q is already in use", names[at])
		}
		return at < 0
	}
	wanted, accepted := definition.Spec.Names, &definition.Status.AcceptedNames
	if free("PluralConflict", resources, wanted.Plural) {
		accepted.Plural = wanted.Plural
	}
	if free("SingularConflict", resources, wanted.Singular) {
		accepted.Singular = wanted.Singular
	}
	if free("ShortNamesConflict", resources, wanted.ShortNames...) {
		accepted.ShortNames = wanted.ShortNames
	}
	if free("KindConflict", kindNames, wanted.Kind) {
		accepted.Kind = wanted.Kind
	}
	if free("ListKindConflict", kindNames, wanted.ListKind) {
		accepted.ListKind = wanted.ListKind
	}
	accepted.Categories = wanted.Categories
	setCondition(definition, namesAccepted)

	if namesAccepted.Status == apiextensionsv1.ConditionTrue {
		setCondition(definition, condition{
			Type: apiextensionsv1.Established, Status: apiextensionsv1.ConditionTrue, Reason: "InitialNamesAccepted",
			Message: "the initial names have been accepted",
		})
	} else if !apihelpers.IsCRDConditionTrue(definition, apiextensionsv1.Established) {
		setCondition(definition, condition{
			Type: apiextensionsv1.Established, Status: apiextensionsv1.ConditionFalse, Reason: "NotAccepted",
			Message: "not all names are accepted",
		})
	}
}

func setCondition(definition *kinds.Definition, wanted condition) {
	if !apihelpers.IsCRDConditionEquivalent(apihelpers.FindCRDCondition(definition, wanted.Type), &wanted) {
		apihelpers.SetCRDCondition(definition, wanted)
	}
}

// terminateDefinition handles the first deletion of a CRD, which only marks it as terminating.
func terminateDefinition(definition *kinds.Definition) {
	definition.DeletionTimestamp = new(metav1.Now())
	if !apihelpers.CRDHasFinalizer(definition, apiextensionsv1.CustomResourceCleanupFinalizer) {
		definition.Finalizers = append(definition.Finalizers, apiextensionsv1.CustomResourceCleanupFinalizer)
	}
	setCondition(definition, condition{
		Type: apiextensionsv1.Terminating, Status: apiextensionsv1.ConditionTrue,
		Reason: "InstanceDeletionPending", Message: "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon",
	})
}

// finalizeCRD deletes the objects of a terminating CRD, and removes its finalizer once they are gone.
func (c *call) finalizeCRD(terminating *entry) error {
	definition, left := kinds.AsDefinition(terminating.object), 0
	if resource := c.server.catalog.Load().stored[groupResourceOf(definition)]; resource != nil {
		deletion := &call{server: c.server, resource: resource, kind: resource.rules, table: c.server.tableOf(resource), internal: true}
		for _, instance := range slices.Clone(deletion.table.entries) {
			deletion.Request = Request{Verb: Delete, Namespace: instance.object.GetNamespace(), Name: instance.object.GetName()}
			if _, err := deletion.delete(); err != nil {
				return err
			}
		}
		c.response.Changes, left = append(c.response.Changes, deletion.response.Changes...), len(deletion.table.entries)
	}
	state := condition{
		Type: apiextensionsv1.Terminating, Status: apiextensionsv1.ConditionTrue, Reason: "InstanceDeletionInProgress",
		Message: "CustomResource deletion is in progress",
	}
	object := kinds.EditedDefinition(terminating.object, func(definition *kinds.Definition) {
		if left == 0 {
			state.Status, state.Reason, state.Message = apiextensionsv1.ConditionFalse, "InstanceDeletionCompleted", "removed all instances"
			apihelpers.CRDRemoveFinalizer(definition, apiextensionsv1.CustomResourceCleanupFinalizer)
		}
		setCondition(definition, state)
	})
	if len(object.GetFinalizers()) == 0 {
		c.remove(terminating)
		return nil
	}
	_, err := c.save(terminating, object)
	return err
}
