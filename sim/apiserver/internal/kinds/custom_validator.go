package kinds

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/utils/lru"
)

// validator checks objects against one schema, with upstream's code. Each part is compiled when it is first needed.
//
// The real server finds problems in map order. Here they are sorted by field.
type validator struct {
	schema         *structuralschema.Structural
	isStructural   func() bool
	values, status func() validation.SchemaValidator
	// rules gives nil if the schema has no CEL rules.
	rules func() *cel.Validator
}

// validators is shared by all servers, because a search makes thousands of them with the same CRDs. Those share their
// schemas too, so the key is a schema's address.
var validators = lru.New(200)

func validatorFor(props *apiextensionsv1.JSONSchemaProps) (*validator, error) {
	if cached, ok := validators.Get(props); ok {
		return cached.(*validator), nil
	}
	structural, err := structuralOf(props)
	if err != nil {
		return nil, err
	}
	made := newValidator(structural)
	validators.Add(props, made)
	return made, nil
}

func newValidator(schema *structuralschema.Structural) *validator {
	return &validator{
		schema:       schema,
		isStructural: sync.OnceValue(func() bool { return len(structuralschema.ValidateStructural(nil, schema)) == 0 }),
		values:       sync.OnceValue(func() validation.SchemaValidator { return valueValidator(schema) }),
		status:       sync.OnceValue(func() validation.SchemaValidator { return valueValidator(new(schema.Properties["status"])) }),
		rules:        sync.OnceValue(func() *cel.Validator { return cel.NewValidator(schema, true, celconfig.PerCallLimit) }),
	}
}

func valueValidator(schema *structuralschema.Structural) validation.SchemaValidator {
	rules := schema.ToKubeOpenAPI()
	allowIntOrString(rules)
	return validation.NewRatchetingSchemaValidator(rules, nil, "", strfmt.Default)
}

func allowIntOrString(schema *spec.Schema) {
	if either, _ := schema.Extensions.GetBool("x-kubernetes-int-or-string"); either {
		schema.Type = spec.StringOrArray{"integer", "string"}
	}
	for name, property := range schema.Properties {
		allowIntOrString(&property)
		schema.Properties[name] = property
	}
	if schema.Items != nil && schema.Items.Schema != nil {
		allowIntOrString(schema.Items.Schema)
	}
	if schema.AdditionalProperties != nil && schema.AdditionalProperties.Schema != nil {
		allowIntOrString(schema.AdditionalProperties.Schema)
	}
}

// correlate pairs the fields of two versions of an object. An update may keep an invalid value that it does not change,
// so that old objects can be updated after a schema becomes stricter. Upstream calls this ratcheting.
func (v *validator) correlate(object, old *unstructured.Unstructured) *common.CorrelatedObject {
	return common.NewCorrelatedObject(object.Object, old.Object, &model.Structural{Structural: v.schema})
}

// checkValues checks types, bounds and the like. For a new object, old is nil.
func (v *validator) checkValues(object, old *unstructured.Unstructured) field.ErrorList {
	if old == nil {
		return valueProblems(validation.ValidateCustomResource(nil, object.Object, v.values()))
	}
	return valueProblems(validation.ValidateCustomResourceUpdate(nil, object.Object, old.Object, v.values(),
		validation.WithRatcheting(v.correlate(object, old))))
}

// checkStatus checks the status against its own part of the schema, so the messages name fields without "status.".
func (v *validator) checkStatus(object, old *unstructured.Unstructured) field.ErrorList {
	status, set := object.Object["status"]
	if _, described := v.schema.Properties["status"]; !set || !described {
		return nil
	}
	return valueProblems(validation.ValidateCustomResourceUpdate(statusPath, status, old.Object["status"], v.status(),
		validation.WithRatcheting(v.correlate(object, old).Key("status"))))
}

func valueProblems(problems field.ErrorList) field.ErrorList {
	// For a fraction in an integer field, 1.34 reports only the wrong type.
	return byField(slices.DeleteFunc(problems, func(problem *field.Error) bool {
		return strings.HasPrefix(problem.Detail, "Checked value must be of type integer (default format)")
	}))
}

func byField(problems field.ErrorList) field.ErrorList {
	slices.SortStableFunc(problems, func(a, b *field.Error) int { return cmp.Compare(a.Field, b.Field) })
	return problems
}

func (v *validator) exist() bool { return v.rules() != nil }

// check evaluates the CEL rules. A broken rule that ratcheting lets pass gives a warning.
func (v *validator) check(object, old *unstructured.Unstructured) (field.ErrorList, []string) {
	var warnings warningList
	ctx := warning.WithWarningRecorder(context.Background(), &warnings)
	var problems field.ErrorList
	if old == nil {
		problems, _ = v.rules().Validate(ctx, nil, v.schema, object.Object, nil, celconfig.RuntimeCELCostBudget)
	} else {
		problems, _ = v.rules().Validate(ctx, nil, v.schema, object.Object, old.Object, celconfig.RuntimeCELCostBudget,
			cel.WithRatcheting(v.correlate(object, old)))
	}
	v.showTypes(problems, warnings)
	slices.Sort(warnings)
	return byField(problems), warnings
}

type warningList []string

func (l *warningList) AddWarning(_, text string) { *l = append(*l, text) }
