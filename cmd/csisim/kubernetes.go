package main

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/csisim/csisim/internal/release"
)

// releaseFlag is the value of --kubernetes. It is empty unless the flag was given.
type releaseFlag struct{ release.Release }

func (f *releaseFlag) define(set *pflag.FlagSet) {
	set.Var(f, "kubernetes", "simulate Kubernetes `RELEASE`: "+strings.Join(release.Names(), " or ")+" (default "+string(release.Default)+")")
}

func (f *releaseFlag) Set(name string) (err error) {
	f.Release, err = release.Parse(name)
	return err
}

func (f *releaseFlag) String() string { return string(f.Release) }

func (f *releaseFlag) Type() string { return "string" }

// words spells the flag if it was given, for a report's name and for a command that repeats a search.
func (f *releaseFlag) words() string {
	if f.Release == "" {
		return ""
	}
	return " --kubernetes " + f.String()
}
