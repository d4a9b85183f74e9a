package kinds

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// problems collects an object's validation errors. Checks must run in upstream's order, because the message lists them
// in order.
type problems struct{ list field.ErrorList }

func (p *problems) add(found ...*field.Error) { p.list = append(p.list, found...) }

func (p *problems) required(path *field.Path, detail string) { p.add(field.Required(path, detail)) }

func (p *problems) forbidden(path *field.Path, detail string) { p.add(field.Forbidden(path, detail)) }

// invalid adds one problem for each message.
func (p *problems) invalid(path *field.Path, value any, messages ...string) {
	for _, message := range messages {
		p.add(field.Invalid(path, internalForm(value), message))
	}
}

// present requires a value, and reports whether it is there.
func (p *problems) present(path *field.Path, value string) bool {
	if value == "" {
		p.required(path, "")
	}
	return value != ""
}

func (p *problems) subdomain(path *field.Path, value string) {
	p.invalid(path, value, validation.IsDNS1123Subdomain(value)...)
}

func (p *problems) dnsLabel(path *field.Path, value string) {
	p.invalid(path, value, validation.IsDNS1123Label(value)...)
}

func (p *problems) qualifiedName(path *field.Path, value string) {
	p.invalid(path, value, validation.IsQualifiedName(value)...)
}

func (p *problems) notNegative(path *field.Path, value int64) {
	p.add(apivalidation.ValidateNonnegativeField(value, path)...)
}

func (p *problems) notNegativeQuantity(path *field.Path, value resource.Quantity) {
	if value.Sign() < 0 {
		p.invalid(path, value.String(), "must be greater than or equal to 0")
	}
}

func (p *problems) positiveQuantity(path *field.Path, value resource.Quantity) {
	if value.Sign() <= 0 {
		p.invalid(path, value.String(), "must be greater than zero")
	}
}

func (p *problems) immutable(path *field.Path, value, old any) {
	if !same(value, old) {
		p.invalid(path, value, apivalidation.FieldImmutableErrorMsg)
	}
}

func (p *problems) labelSelector(path *field.Path, selector *metav1.LabelSelector) {
	p.add(ordered(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, path))...)
}

func hasBacksteps(path string) bool { return slices.Contains(strings.Split(path, "/"), "..") }

func (p *problems) noBacksteps(path *field.Path, value string) {
	if hasBacksteps(value) {
		p.invalid(path, value, "must not contain '..'")
	}
}

// descendingPath accepts only a relative path that has no "..".
func (p *problems) descendingPath(path *field.Path, value string) {
	if strings.HasPrefix(value, "/") {
		p.invalid(path, value, "must be a relative path")
	}
	p.noBacksteps(path, value)
}

func (p *problems) driverName(path *field.Path, name string) {
	const longest = 63
	p.present(path, name)
	if len(name) > longest {
		p.add(field.TooLong(path, "", longest))
	}
	p.invalid(path, name, validation.IsDNS1123Subdomain(strings.ToLower(name))...)
}

func oneOf[T ~string](p *problems, path *field.Path, value T, supported ...T) {
	if !slices.Contains(supported, value) {
		p.add(field.NotSupported(path, value, supported))
	}
}

// fill gives an unset pointer its default.
func fill[T any](pointer **T, value T) {
	if *pointer == nil {
		*pointer = new(value)
	}
}

// fillZero gives an empty value its default.
func fillZero[T comparable](pointer *T, value T) {
	var zero T
	if *pointer == zero {
		*pointer = value
	}
}
