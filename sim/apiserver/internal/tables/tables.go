// Package tables gives objects the columns that kubectl get prints. It follows
// k8s.io/kubernetes/pkg/printers/internalversion/printers.go of Kubernetes 1.34.
package tables

import (
	"cmp"
	"reflect"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/duration"
)

const (
	none    = "<none>"
	unset   = "<unset>"
	unknown = "<unknown>"
)

// row holds strings, integers and booleans, one for each column.
type row = []any

// clock is the moment that ages are counted up to.
type clock time.Time

func (c clock) since(then metav1.Time) string {
	if then.IsZero() {
		return unknown
	}
	return duration.HumanDuration(time.Time(c).Sub(then.Time))
}

func (c clock) age(object metav1.Object) string { return c.since(object.GetCreationTimestamp()) }

// Layout is the table of one kind.
type Layout struct {
	Columns []metav1.TableColumnDefinition

	kind  reflect.Type
	cells func(runtime.Object, clock) row
}

// layout builds a Layout from comma-separated headings. A leading + marks a column of -o wide, and a trailing :TYPE
// marks one that is not a string.
func layout[T runtime.Object](headings string, cells func(T, clock) row) Layout {
	l := Layout{kind: reflect.TypeFor[T](), cells: func(object runtime.Object, now clock) row { return cells(object.(T), now) }}
	for heading := range strings.SplitSeq(headings, ", ") {
		heading, wide := strings.CutPrefix(heading, "+")
		name, cellType, _ := strings.Cut(heading, ":")
		column := metav1.TableColumnDefinition{Name: name, Type: cmp.Or(cellType, "string")}
		if wide {
			column.Priority = 1
		}
		if name == "Name" {
			column.Format = "name"
		}
		l.Columns = append(l.Columns, column)
	}
	return l
}

var plain = layout("Name, Created At:date", func(object runtime.Object, _ clock) row {
	metadata := object.(metav1.Object)
	return row{metadata.GetName(), metadata.GetCreationTimestamp().UTC().Format(time.RFC3339)}
})

// For finds the layout for objects like example. A kind without columns of its own gets its name
// and creation time.
func For(example runtime.Object) Layout {
	for _, group := range [][]Layout{storage, snapshots, core, apps, batch} {
		for _, l := range group {
			if l.kind == reflect.TypeOf(example) {
				return l
			}
		}
	}
	return plain
}

// Row describes an object as of now.
func (l Layout) Row(object runtime.Object, now time.Time) metav1.TableRow {
	return metav1.TableRow{Cells: l.cells(object, clock(now))}
}

func unlessTerminating(object metav1.Object, status string) string {
	if object.GetDeletionTimestamp() != nil {
		return "Terminating"
	}
	return status
}

// list formats each item with show, and joins the results.
func list[T any](items []T, show func(T) string) string {
	shown := make([]string, len(items))
	for i, item := range items {
		shown[i] = show(item)
	}
	return strings.Join(shown, ",")
}
