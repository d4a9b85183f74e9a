package kinds

import (
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// These rules follow the schemas and the CEL rules in client/config/crd/snapshot.storage.k8s.io_*.yaml of
// kubernetes-csi/external-snapshotter. The CRDs themselves are not used: upstream has no Go package that embeds them,
// and csisim does not evaluate CEL.
//
// The objects are kept as Go types, which cannot tell an empty string from a missing one. So, unlike on a real server,
// a required string may not be empty.

var sourcePath = specPath.Child("source")

func snapshotTraits(resource string) Traits {
	return Traits{
		Extension: true, ConditionalUpdate: true, countsGenerations: resource != "volumesnapshotclasses", anyFinalizer: true,
		recheck: []check{metadataChange}, etcdPrefix: snapshotv1.GroupName + "/" + resource,
	}
}

var snapshotRules = rules[*snapshotv1.VolumeSnapshot]{
	Traits:         snapshotTraits("volumesnapshots"),
	validateCreate: func(snapshot *snapshotv1.VolumeSnapshot) field.ErrorList { return validateSnapshot(snapshot, snapshot) },
	validateUpdate: func(_ Cluster, snapshot, old *snapshotv1.VolumeSnapshot) field.ErrorList {
		return validateSnapshot(snapshot, old)
	},
	prepareStatus: func(_ Cluster, snapshot, old *snapshotv1.VolumeSnapshot) {
		keepMetadata(&snapshot.ObjectMeta, &old.ObjectMeta)
	},
}

var snapshotContentRules = rules[*snapshotv1.VolumeSnapshotContent]{
	Traits: snapshotTraits("volumesnapshotcontents"),
	validateCreate: func(content *snapshotv1.VolumeSnapshotContent) field.ErrorList {
		return validateContent(content, content)
	},
	validateUpdate: func(_ Cluster, content, old *snapshotv1.VolumeSnapshotContent) field.ErrorList {
		return validateContent(content, old)
	},
	prepareStatus: func(_ Cluster, content, old *snapshotv1.VolumeSnapshotContent) {
		keepMetadata(&content.ObjectMeta, &old.ObjectMeta)
	},
	validateStatus: func(_ Cluster, content, _ *snapshotv1.VolumeSnapshotContent) field.ErrorList {
		var p problems
		if status := content.Status; status != nil && status.RestoreSize != nil && *status.RestoreSize < 0 {
			p.invalid(statusPath.Child("restoreSize"), *status.RestoreSize, "restoreSize in body should be greater than or equal to 0")
		}
		return p.list
	},
}

var snapshotClassRules = rules[*snapshotv1.VolumeSnapshotClass]{
	Traits:         snapshotTraits("volumesnapshotclasses"),
	prepareCreate:  func(_ Cluster, class *snapshotv1.VolumeSnapshotClass) { class.Generation = 1 },
	validateCreate: validateSnapshotClass,
	// A class has no spec, so any change outside metadata raises its generation.
	prepareUpdate: func(_ Cluster, class, old *snapshotv1.VolumeSnapshotClass) {
		if class.Driver != old.Driver || class.DeletionPolicy != old.DeletionPolicy || !same(class.Parameters, old.Parameters) {
			class.Generation++
		}
	},
	validateUpdate: func(_ Cluster, class, _ *snapshotv1.VolumeSnapshotClass) field.ErrorList {
		return validateSnapshotClass(class)
	},
}

// keepMetadata undoes a status write's changes to metadata.
func keepMetadata(written, old *metav1.ObjectMeta) {
	managed := written.ManagedFields
	old.DeepCopyInto(written)
	written.ManagedFields = managed
}

func validateSnapshotClass(class *snapshotv1.VolumeSnapshotClass) field.ErrorList {
	var p problems
	p.policyAndDriver(nil, class.DeletionPolicy, class.Driver)
	return p.list
}

func (p *problems) policyAndDriver(path *field.Path, policy snapshotv1.DeletionPolicy, driver string) {
	if p.present(path.Child("deletionPolicy"), string(policy)) {
		oneOf(p, path.Child("deletionPolicy"), policy, snapshotv1.VolumeSnapshotContentDelete, snapshotv1.VolumeSnapshotContentRetain)
	}
	p.present(path.Child("driver"), driver)
}

func validateSnapshot(snapshot, old *snapshotv1.VolumeSnapshot) field.ErrorList {
	var p problems
	source, was := snapshot.Spec.Source, old.Spec.Source
	claim := setOnce{"persistentVolumeClaimName", source.PersistentVolumeClaimName, was.PersistentVolumeClaimName}
	content := setOnce{"volumeSnapshotContentName", source.VolumeSnapshotContentName, was.VolumeSnapshotContentName}
	p.oneSource("exactly one of volumeSnapshotContentName and persistentVolumeClaimName must be set", claim, content)
	if class := snapshot.Spec.VolumeSnapshotClassName; class != nil && *class == "" {
		p.invalid(specPath.Child("volumeSnapshotClassName"), "string", "volumeSnapshotClassName must not be the empty string when set")
	}
	return p.list
}

func validateContent(content, old *snapshotv1.VolumeSnapshotContent) field.ErrorList {
	var p problems
	spec, was := content.Spec, old.Spec
	p.policyAndDriver(specPath, spec.DeletionPolicy, spec.Driver)
	if len(p.list) > 0 {
		return append(p.list, field.Invalid(nil, nil,
			"some validation rules were not checked because the object was invalid; correct the existing errors to complete validation"))
	}
	mode := setOnce{"sourceVolumeMode", (*string)(spec.SourceVolumeMode), (*string)(was.SourceVolumeMode)}
	p.stillSet(specPath, mode)
	p.oneSource("exactly one of volumeHandle and snapshotHandle must be set",
		setOnce{"volumeHandle", spec.Source.VolumeHandle, was.Source.VolumeHandle},
		setOnce{"snapshotHandle", spec.Source.SnapshotHandle, was.Source.SnapshotHandle})
	p.unchanged(specPath, mode)
	p.objectRule(specPath.Child("volumeSnapshotRef"), spec.VolumeSnapshotRef.Name != "" && spec.VolumeSnapshotRef.Namespace != "",
		"both spec.volumeSnapshotRef.name and spec.volumeSnapshotRef.namespace must be set")
	return p.list
}

// setOnce is an optional field that can be neither changed nor removed.
type setOnce struct {
	name       string
	value, old *string
}

func (p *problems) oneSource(message string, sources ...setOnce) {
	for _, source := range sources {
		p.stillSet(sourcePath, source)
	}
	set := slices.DeleteFunc(sources, func(source setOnce) bool { return source.value == nil })
	p.objectRule(sourcePath, len(set) == 1, message)
	for _, source := range set {
		p.unchanged(sourcePath, source)
	}
}

func (p *problems) stillSet(parent *field.Path, f setOnce) {
	p.objectRule(parent, f.old == nil || f.value != nil, f.name+" is required once set")
}

func (p *problems) unchanged(parent *field.Path, f setOnce) {
	if f.old != nil && f.value != nil && *f.old != *f.value {
		p.invalid(parent.Child(f.name), "string", f.name+" is immutable")
	}
}

// objectRule reports a broken CEL rule on an object. Such an error shows the type where others show the value.
func (p *problems) objectRule(path *field.Path, holds bool, message string) {
	if !holds {
		p.invalid(path, "object", message)
	}
}
