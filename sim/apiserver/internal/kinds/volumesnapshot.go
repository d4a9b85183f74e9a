package kinds

import (
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// These are the schemas and the CEL rules in client/config/crd/snapshot.storage.k8s.io_*.yaml of
// kubernetes-csi/external-snapshotter. The CRDs themselves are not used: upstream has no Go package that embeds them,
// and csisim does not evaluate CEL.

func snapshotRules() hooks {
	return extensionRules[*snapshotv1.VolumeSnapshot](objectSchema(properties{
		"spec": objectSchema(properties{
			"source":                  objectOfStrings("persistentVolumeClaimName", "volumeSnapshotContentName"),
			"volumeSnapshotClassName": scalarSchema("string", ""),
		}, "source"),
		"status": objectSchema(properties{
			"boundVolumeSnapshotContentName": scalarSchema("string", ""),
			"creationTime":                   scalarSchema("string", "date-time"),
			"error":                          snapshotErrorSchema(),
			"readyToUse":                     scalarSchema("boolean", ""),
			"restoreSize":                    quantitySchema(),
			"volumeGroupSnapshotName":        scalarSchema("string", ""),
		}),
	}, "spec"), validateSnapshot)
}

func snapshotContentRules() hooks {
	reference := objectOfStrings("apiVersion", "fieldPath", "kind", "name", "namespace", "resourceVersion", "uid")
	reference.XMapType = new("atomic")
	size := scalarSchema("integer", "int64")
	size.ValueValidation.Minimum = new(0.0)
	return extensionRules[*snapshotv1.VolumeSnapshotContent](objectSchema(properties{
		"spec": objectSchema(properties{
			"deletionPolicy":          deletionPolicySchema(),
			"driver":                  scalarSchema("string", ""),
			"source":                  objectOfStrings("snapshotHandle", "volumeHandle"),
			"sourceVolumeMode":        scalarSchema("string", ""),
			"volumeSnapshotClassName": scalarSchema("string", ""),
			"volumeSnapshotRef":       reference,
		}, "deletionPolicy", "driver", "source", "volumeSnapshotRef"),
		"status": objectSchema(properties{
			"creationTime":              scalarSchema("integer", "int64"),
			"error":                     snapshotErrorSchema(),
			"readyToUse":                scalarSchema("boolean", ""),
			"restoreSize":               size,
			"snapshotHandle":            scalarSchema("string", ""),
			"volumeGroupSnapshotHandle": scalarSchema("string", ""),
		}),
	}, "spec"), validateContent)
}

func snapshotClassRules() hooks {
	parameters := objectSchema(nil)
	parameters.AdditionalProperties = &structuralschema.StructuralOrBool{Bool: true, Structural: new(scalarSchema("string", ""))}
	return extensionRules[*snapshotv1.VolumeSnapshotClass](objectSchema(properties{
		"deletionPolicy": deletionPolicySchema(),
		"driver":         scalarSchema("string", ""),
		"parameters":     parameters,
	}, "deletionPolicy", "driver"), nil)
}

func deletionPolicySchema() structuralschema.Structural {
	policy := scalarSchema("string", "")
	policy.ValueValidation.Enum = []structuralschema.JSON{{Object: "Delete"}, {Object: "Retain"}}
	return policy
}

func snapshotErrorSchema() structuralschema.Structural {
	return objectSchema(properties{"message": scalarSchema("string", ""), "time": scalarSchema("string", "date-time")})
}

func validateSnapshot(snapshot, old *unstructured.Unstructured) field.ErrorList {
	var p problems
	p.oneSource("exactly one of volumeSnapshotContentName and persistentVolumeClaimName must be set",
		sourceField("persistentVolumeClaimName", snapshot, old), sourceField("volumeSnapshotContentName", snapshot, old))
	if class := stringAt(snapshot, "spec", "volumeSnapshotClassName"); class != nil && *class == "" {
		p.invalid(specPath.Child("volumeSnapshotClassName"), "string", "volumeSnapshotClassName must not be the empty string when set")
	}
	return p.list
}

func validateContent(content, old *unstructured.Unstructured) field.ErrorList {
	var p problems
	mode := setOnce{"sourceVolumeMode", stringAt(content, "spec", "sourceVolumeMode"), stringAt(old, "spec", "sourceVolumeMode")}
	p.stillSet(specPath, mode)
	p.oneSource("exactly one of volumeHandle and snapshotHandle must be set",
		sourceField("volumeHandle", content, old), sourceField("snapshotHandle", content, old))
	p.unchanged(specPath, mode)
	named := stringAt(content, "spec", "volumeSnapshotRef", "name") != nil &&
		stringAt(content, "spec", "volumeSnapshotRef", "namespace") != nil
	p.objectRule(specPath.Child("volumeSnapshotRef"), named,
		"both spec.volumeSnapshotRef.name and spec.volumeSnapshotRef.namespace must be set")
	return p.list
}

// stringAt returns nil if there is no string at the path.
func stringAt(object *unstructured.Unstructured, path ...string) *string {
	value, found, _ := unstructured.NestedString(object.Object, path...)
	if !found {
		return nil
	}
	return &value
}

var sourcePath = specPath.Child("source")

func sourceField(name string, object, old *unstructured.Unstructured) setOnce {
	return setOnce{name, stringAt(object, "spec", "source", name), stringAt(old, "spec", "source", name)}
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
