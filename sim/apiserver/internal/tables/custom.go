package tables

import (
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/jsonpath"
)

// Custom columns follow k8s.io/apiextensions-apiserver/pkg/registry/customresource/tableconvertor/tableconvertor.go.

// Custom is the layout that a definition's additionalPrinterColumns describe.
func Custom(columns []apiextensionsv1.CustomResourceColumnDefinition) Layout {
	if len(columns) == 0 {
		columns = []apiextensionsv1.CustomResourceColumnDefinition{{Name: "Age", Type: "date",
			JSONPath: ".metadata.creationTimestamp"}}
	}
	l := layout("Name", func(object *unstructured.Unstructured, now clock) row {
		cells := row{object.GetName()}
		for _, column := range columns {
			cells = append(cells, customCell(column, object, now))
		}
		return cells
	})
	for _, column := range columns {
		l.Columns = append(l.Columns, metav1.TableColumnDefinition{
			Name: column.Name, Type: column.Type, Format: column.Format, Description: column.Description, Priority: column.Priority,
		})
	}
	return l
}

// customCell is nil if the path finds nothing.
func customCell(column apiextensionsv1.CustomResourceColumnDefinition, object *unstructured.Unstructured, now clock) any {
	path := jsonpath.New(column.Name).AllowMissingKeys(true)
	if path.Parse("{"+column.JSONPath+"}") != nil {
		return nil
	}
	found, err := path.FindResults(object.Object)
	if err != nil || len(found) == 0 || len(found[0]) == 0 {
		return nil
	}
	var text strings.Builder
	if column.Type != "string" && column.Type != "date" || path.PrintResults(&text, found[0][:1]) != nil {
		return found[0][0].Interface()
	}
	if then, err := time.Parse(time.RFC3339, text.String()); err == nil && column.Type == "date" {
		return now.since(metav1.NewTime(then))
	}
	return text.String()
}
