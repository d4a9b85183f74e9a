package kinds

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/csisim/csisim/internal/names"
)

// The rules for CRDs follow k8s.io/apiextensions-apiserver/pkg/registry/customresourcedefinition/strategy.go and
// k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation/validation.go. That package is not imported, because
// it depends on much of the real server. CEL rules are compiled only for the first object, so a CRD with a broken or
// costly one is accepted.

// Definition is a CustomResourceDefinition (CRD). It is stored unstructured, because manifests and traces are read with
// client-go's scheme, which does not have this type.
type Definition = apiextensionsv1.CustomResourceDefinition

// Definitions is the resource of CustomResourceDefinitions.
var Definitions = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")

func definitionKind() *Kind {
	own := apiextensionsv1.CustomResourceDefinitionNames{
		Plural: Definitions.Resource, Singular: "customresourcedefinition",
		ShortNames: names.KindNamed("CustomResourceDefinition").ShortNames,
		Kind:       "CustomResourceDefinition", ListKind: "CustomResourceDefinitionList", Categories: []string{"api-extensions"},
	}
	k := untypedKind(Definitions.GroupVersion(), &Untyped{Names: own, Versions: []string{Definitions.Version}},
		rules[*unstructured.Unstructured]{
			Traits: Traits{ConditionalUpdate: true, anyFinalizer: true, etcdPrefix: Definitions.Group + "/" + Definitions.Resource},
			defaults: func(object *unstructured.Unstructured) {
				*object = *EditedDefinition(object, apiextensionsv1.SetObjectDefaults_CustomResourceDefinition)
			},
			prepareCreate: func(cluster Cluster, object *unstructured.Unstructured) {
				custom{hasStatus: true}.prepareCreate(cluster, object)
				*object = *EditedDefinition(object, noteStoredVersion)
			},
			validate: func(object *unstructured.Unstructured) field.ErrorList {
				return validateDefinition(AsDefinition(object))
			},
			prepareUpdate: func(cluster Cluster, object, old *unstructured.Unstructured) {
				custom{hasStatus: true}.prepareUpdate(cluster, object, old)
				*object = *EditedDefinition(object, noteStoredVersion)
			},
			validateUpdate: func(_ Cluster, object, old *unstructured.Unstructured) field.ErrorList {
				return validateDefinitionUpdate(AsDefinition(object), AsDefinition(old))
			},
			prepareStatus: custom{}.prepareStatus,
		}.erase())
	k.Subresources["status"] = []string{"get", "patch", "update"}
	return k
}

func noteStoredVersion(definition *Definition) {
	if version, err := apihelpers.GetCRDStorageVersion(definition); err == nil && !apihelpers.IsStoredVersion(definition, version) {
		definition.Status.StoredVersions = append(definition.Status.StoredVersions, version)
	}
}

func admitInstance(definition *Definition, object Object) error {
	if definition.DeletionTimestamp == nil {
		return nil
	}
	resource := schema.GroupResource{Group: definition.Spec.Group, Resource: definition.Spec.Names.Plural}
	return apierrors.NewForbidden(resource, object.GetName(),
		errors.New("create not allowed while custom resource definition is terminating"))
}

func validateDefinition(definition *Definition) field.ErrorList {
	var p problems
	spec := definition.Spec
	if definition.Name != spec.Names.Plural+"."+spec.Group {
		p.invalid(metadataPath.Child("name"), definition.Name, `must be spec.names.plural+"."+spec.group`)
	}
	if group := specPath.Child("group"); p.present(group, spec.Group) {
		if messages := validation.IsDNS1123Subdomain(spec.Group); len(messages) > 0 {
			p.invalid(group, spec.Group, strings.Join(messages, ","))
		} else if !strings.Contains(spec.Group, ".") {
			p.invalid(group, spec.Group, "should be a domain with at least one dot")
		}
	}
	if p.present(specPath.Child("scope"), string(spec.Scope)) {
		oneOf(&p, specPath.Child("scope"), spec.Scope, apiextensionsv1.ClusterScoped, apiextensionsv1.NamespaceScoped)
	}
	p.versions(definition)
	p.definitionNames(specPath.Child("names"), spec.Names)
	if approval, _ := apihelpers.GetAPIApprovalState(definition.Annotations); apihelpers.IsProtectedCommunityGroup(spec.Group) &&
		approval == apihelpers.APIApprovalMissing {
		p.required(metadataPath.Child("annotations").Key(apiextensionsv1.KubeAPIApprovedAnnotation),
			`protected groups must have approval annotation "api-approved.kubernetes.io", see https://github.com/kubernetes/enhancements/pull/1111`)
	}
	return p.list
}

func (p *problems) versions(definition *Definition) {
	path, versions := specPath.Child("versions"), definition.Spec.Versions
	var names, stored []string
	for i, version := range versions {
		names = append(names, version.Name)
		if version.Storage {
			stored = append(stored, version.Name)
		}
		p.label1035(path.Index(i).Child("name"), version.Name, version.Name, "")
		if subresources := version.Subresources; subresources != nil && subresources.Scale != nil {
			parent := path.Index(i)
			if len(versions) == 1 {
				parent = specPath
			}
			p.scalePaths(parent.Child("subresources", "scale"), subresources.Scale)
		}
		at := path.Index(i).Child("schema", "openAPIV3Schema")
		if version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
			p.required(at, "")
			continue
		}
		if len(versions) == 1 {
			// The real server's internal type keeps a schema that all versions share at this path.
			at = specPath.Child("validation", "openAPIV3Schema")
		}
		if v, err := validatorFor(version.Schema.OpenAPIV3Schema); err != nil {
			p.invalid(at, "", err.Error())
		} else if !v.isStructural() {
			p.add(structuralschema.ValidateStructural(at, v.schema)...)
		}
	}
	if len(slices.Compact(slices.Sorted(slices.Values(names)))) < len(names) {
		p.add(field.Invalid(path, names, "must contain unique version names"))
	}
	if len(stored) != 1 {
		p.add(field.Invalid(path, names, "must have exactly one version marked as storage version"))
	}
	for i, version := range definition.Status.StoredVersions {
		if !slices.Contains(names, version) {
			p.invalid(statusPath.Child("storedVersions").Index(i), version, "must appear in spec.versions")
		}
	}
}

func (p *problems) definitionNames(path *field.Path, names apiextensionsv1.CustomResourceDefinitionNames) {
	for _, name := range [][2]string{{"plural", names.Plural}, {"singular", names.Singular}} {
		if p.present(path.Child(name[0]), name[1]) {
			p.label1035(path.Child(name[0]), name[1], name[1], "")
		}
	}
	for _, name := range [][2]string{{"kind", names.Kind}, {"listKind", names.ListKind}} {
		if p.present(path.Child(name[0]), name[1]) {
			p.label1035(path.Child(name[0]), name[1], strings.ToLower(name[1]), "may have mixed case, but should otherwise match: ")
		}
	}
	for i, name := range names.ShortNames {
		p.label1035(path.Child("shortNames").Index(i), name, name, "")
	}
}

func (p *problems) label1035(path *field.Path, shown, checked, preface string) {
	if messages := validation.IsDNS1035Label(checked); len(messages) > 0 {
		p.invalid(path, shown, preface+strings.Join(messages, ","))
	}
}

func validateDefinitionUpdate(definition, old *Definition) field.ErrorList {
	p := problems{validateDefinition(definition)}
	if apihelpers.IsCRDConditionTrue(old, apiextensionsv1.Established) {
		p.immutable(specPath.Child("scope"), definition.Spec.Scope, old.Spec.Scope)
		p.immutable(specPath.Child("names", "kind"), definition.Spec.Names.Kind, old.Spec.Names.Kind)
	}
	return p.list
}
