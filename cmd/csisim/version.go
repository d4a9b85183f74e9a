package main

import (
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/csisim/csisim/internal/version"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the versions of csisim and of the sidecars in it",
		Args:  atMost(0),
		RunE: func(command *cobra.Command, _ []string) error {
			table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 2, ' ', 0)
			for _, part := range version.All() {
				_, _ = fmt.Fprintf(table, "%s\t%s\n", part.Name, part.Version) // Flush reports it.
			}
			return table.Flush()
		},
	}
}
