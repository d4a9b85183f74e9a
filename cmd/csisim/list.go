package main

import (
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/csisim/csisim/internal/script"
)

func listCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "list [NAME]",
		Short:     "List the bundled scenarios and lessons, or print one to edit",
		Example:   "  csisim list\n  csisim list lesson-09-finalizer-race > race.txtar && csisim run race.txtar",
		Args:      atMost(1),
		ValidArgs: script.Bundled(),
		RunE: func(command *cobra.Command, arguments []string) error {
			if len(arguments) == 1 {
				text, err := script.BundledText(arguments[0])
				if err == nil {
					_, err = command.OutOrStdout().Write(text)
				}
				return err
			}
			table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 2, ' ', 0)
			for _, name := range script.Bundled() {
				loaded, err := script.Load(name)
				if err != nil {
					return err
				}
				_, _ = fmt.Fprintf(table, "%s\t%s\n", name, loaded.Summary) // Flush reports it.
			}
			return table.Flush()
		},
	}
}
