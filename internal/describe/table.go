package describe

import (
	"fmt"
	"strings"
	"text/tabwriter"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/terminal"
)

// Columns chooses what a table shows.
type Columns struct {
	Wide, Namespace bool
	// Prefix goes before each name, as when several kinds are shown together.
	Prefix string
}

// Table prints a table from the API server. Each row must include its object, which provides the namespace.
func Table(table metav1.Table, show Columns) string {
	var text strings.Builder
	out := tabwriter.NewWriter(&text, 6, 4, 3, ' ', 0)
	row := func(namespace string, cell func(int, metav1.TableColumnDefinition) string) {
		var cells []string
		if show.Namespace {
			cells = append(cells, namespace)
		}
		for i, column := range table.ColumnDefinitions {
			if show.Wide || column.Priority == 0 {
				cells = append(cells, terminal.Escape(cell(i, column), ""))
			}
		}
		_, _ = fmt.Fprintln(out, strings.Join(cells, "\t")) // Writing to a strings.Builder cannot fail.
	}
	row("NAMESPACE", func(_ int, column metav1.TableColumnDefinition) string { return strings.ToUpper(column.Name) })
	for _, r := range table.Rows {
		row(r.Object.Object.(metav1.Object).GetNamespace(), func(i int, column metav1.TableColumnDefinition) string {
			if r.Cells[i] == nil {
				return ""
			} else if column.Format == "name" {
				return show.Prefix + fmt.Sprint(r.Cells[i])
			}
			return fmt.Sprint(r.Cells[i])
		})
	}
	_ = out.Flush()
	return trimLines(text.String())
}

func trimLines(text string) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ")
	}
	return strings.Join(lines, "\n")
}
