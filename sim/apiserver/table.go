package apiserver

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/sim/apiserver/internal/kinds"
	"github.com/csisim/csisim/sim/apiserver/internal/tables"
)

// Table gives the columns of kubectl get, and a row for each object, with ages as of now.
func (r *Resource) Table(objects []runtime.Object, now time.Time) metav1.Table {
	layout := layoutOf(r.rules)
	table := metav1.Table{ColumnDefinitions: layout.Columns}
	for _, object := range objects {
		row := layout.Row(r.rules.ToStored(object.(kinds.Object)), now)
		row.Object.Object = object
		table.Rows = append(table.Rows, row)
	}
	return table
}

func layoutOf(kind *kinds.Kind) tables.Layout {
	if kind.Untyped != nil && kind.GroupVersionResource != kinds.Definitions {
		return tables.Custom(kind.Untyped.Columns)
	}
	// Both kinds of Event have the stored one's columns.
	return tables.For(kind.ToStored(kind.New()))
}
