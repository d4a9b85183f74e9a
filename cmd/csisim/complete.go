package main

import (
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/csisim/csisim/driver/faulty"
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/shell"
)

var themes = []string{"basic", "resize", "snapshot", "clone", "capacity", "failover"}

// addCompletion reads what a command takes from its usage line and its flags' help, so that they cannot disagree.
func addCompletion(command *cobra.Command) {
	names := command.ValidArgs
	// cobra would offer no files beside these.
	command.ValidArgs = nil
	several := strings.Contains(command.Use, "...")
	command.ValidArgsFunction = completeArgument(names, several || strings.Contains(command.Use, "FILE"), several)
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if complete := flagCompletion(flag); complete != nil {
			_ = command.RegisterFlagCompletionFunc(flag.Name, complete) // It fails only for a flag that is missing or has one.
		}
	})
}

func completeArgument(names []string, files, several bool) cobra.CompletionFunc {
	return func(_ *cobra.Command, arguments []string, start string) ([]string, cobra.ShellCompDirective) {
		if len(arguments) > 0 && several {
			return nil, cobra.ShellCompDirectiveDefault
		} else if len(arguments) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		choices := startingWith(start, names)
		for i, name := range choices {
			if name == generated {
				choices[i] = cobra.CompletionWithDesc(name, "Users who act at random.")
			} else if loaded, err := script.Load(name); err == nil {
				choices[i] = cobra.CompletionWithDesc(name, loaded.Summary)
			}
		}
		switch {
		case files && len(choices) == 0:
			return nil, cobra.ShellCompDirectiveDefault
		case files:
			// A shell turns to files only when it is offered nothing, so "clone" would hide claim.yaml.
			entries, _ := os.ReadDir(".")
			for _, entry := range entries {
				if name := entry.Name(); strings.HasPrefix(name, start) && name[0] != '.' && shell.Quote(name) == name {
					choices = append(choices, name)
				}
			}
		}
		return choices, cobra.ShellCompDirectiveNoFileComp
	}
}

// flagCompletion is nil for a switch, and for a file.
func flagCompletion(flag *pflag.Flag) cobra.CompletionFunc {
	switch flag.Name {
	case "logs":
		return completeProcess
	case "bug":
		return completeBug
	case "themes":
		return completeList(themes)
	case "controller-capabilities":
		return completeList(slices.Sorted(maps.Keys(csi.ControllerServiceCapability_RPC_Type_value)))
	case "plugin-capabilities":
		return completeList(slices.Sorted(maps.Keys(csi.PluginCapability_Service_Type_value)))
	}
	switch value, _ := pflag.UnquoteUsage(flag); value {
	case "", "FILE":
		return nil
	case "DIR":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	}
	return cobra.NoFileCompletions
}

// completeProcess runs a bundled scenario to learn its processes. A file may take too long, so it gets the standard ones.
func completeProcess(_ *cobra.Command, arguments []string, start string) ([]string, cobra.ShellCompDirective) {
	var scenario cluster.Scenario = func(c *cluster.Cluster) { c.Settle() }
	if len(arguments) > 0 && slices.Contains(script.Bundled(), arguments[0]) {
		if loaded, err := script.Load(arguments[0]); err == nil {
			scenario = loaded.Scenario
		}
	}
	return startingWith(start, cluster.Play(cluster.Config{}, scenario).Processes), cobra.ShellCompDirectiveNoFileComp
}

func completeBug(_ *cobra.Command, _ []string, start string) (choices []string, _ cobra.ShellCompDirective) {
	for _, bug := range faulty.Bugs() {
		if strings.HasPrefix(bug.Name, start) {
			choices = append(choices, cobra.CompletionWithDesc(bug.Name, bug.Summary))
		}
	}
	return choices, cobra.ShellCompDirectiveNoFileComp
}

// completeList completes the word after the last comma.
func completeList(words []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, start string) (choices []string, _ cobra.ShellCompDirective) {
		before := start[:strings.LastIndexByte(start, ',')+1]
		for _, word := range startingWith(start[len(before):], words) {
			if !slices.Contains(strings.Split(before, ","), word) {
				choices = append(choices, before+word)
			}
		}
		return choices, cobra.ShellCompDirectiveNoFileComp
	}
}

func startingWith(start string, words []string) []string {
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !strings.HasPrefix(word, start) })
}
