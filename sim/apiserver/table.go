package apiserver

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/sim/apiserver/internal/kinds"
	"github.com/csisim/csisim/sim/apiserver/internal/tables"
)

// Table returns the columns that kubectl get prints, and a row for each object. Ages are measured up to now.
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
	// Events of both API groups have the columns of core Events.
	return tables.For(kind.ToStored(kind.New()))
}
