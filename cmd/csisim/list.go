package main

import (
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/csisim/csisim/scenarios"
)

func listCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the bundled scenarios",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 2, ' ', 0)
			for _, name := range scenarios.Bundled() {
				script, err := scenarios.Load(name)
				if err != nil {
					return err
				}
				_, _ = fmt.Fprintf(table, "%s\t%s\n", name, script.Summary) // Flush reports it.
			}
			return table.Flush()
		},
	}
}
