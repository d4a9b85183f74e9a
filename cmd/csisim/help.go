package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/csisim/csisim/internal/flagtext"
)

// Flags that several commands have are described once.
const (
	seedUsage   = "derive every run from seed `N`"
	strictUsage = "fail on known bugs, warnings and expected findings too"
	outUsage    = "save a script for each finding in `DIR`; \"\" saves none"
	forceUsage  = "overwrite an output file even if csisim did not write it or it has been edited"
	knownUsage  = "give each known upstream bug its own line, and shrink its script"
	jsonUsage   = "print the report as JSON"
	defaultOut  = "csisim-findings"
)

// endpointAnnotation marks the flags that help lists apart, since most users never need them.
const endpointAnnotation = "endpoint"

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

func init() { cobra.AddTemplateFunc("flagSections", flagSections) }

func listFlagsPlainly(root *cobra.Command) {
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), ".LocalFlags.FlagUsages", "flagSections .LocalFlags", 1))
}

func flagSections(flags *pflag.FlagSet) string {
	var common, endpoint pflag.FlagSet
	common.SortFlags, endpoint.SortFlags = true, true
	flags.VisitAll(func(flag *pflag.Flag) {
		if _, ok := flag.Annotations[endpointAnnotation]; ok {
			endpoint.AddFlag(flag)
		} else {
			common.AddFlag(flag)
		}
	})
	if !endpoint.HasFlags() {
		return flagtext.Usages(&common)
	}
	return flagtext.Usages(&common) + "\nFlags for a driver of your own:\n" + flagtext.Usages(&endpoint)
}

// atMost checks the number of a command's arguments.
func atMost(count int) cobra.PositionalArgs {
	return func(command *cobra.Command, arguments []string) error {
		if len(arguments) > count {
			return fmt.Errorf("usage: %s", command.UseLine())
		}
		return nil
	}
}

// refuseUnknownTopics makes errors of "help nope" and "completion bsh", for which cobra prints help and succeeds.
// The root must have its output by now.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		switch command.Name() {
		case "help":
			command.Args = func(_ *cobra.Command, topic []string) error {
				_, _, err := root.Find(topic)
				return err
			}
		case "completion":
			command.RunE = func(*cobra.Command, []string) error {
				return errors.New("usage: csisim completion bash|zsh|fish|powershell")
			}
		}
	}
}
