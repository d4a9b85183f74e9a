package main

import (
	"fmt"
	"strings"

	"github.com/csisim/csisim/internal/shell"
	"github.com/csisim/csisim/sim/explore"
)

// searchCommand repeats the campaign as far as a run.
func (f *exploreFlags) searchCommand(names []string, run int) string {
	line := "csisim explore"
	for _, name := range names {
		line += " " + shellWord(name)
	}
	line += fmt.Sprintf(" --seed %d --runs %d", f.campaign.Seed, run) + f.kubernetes.words() + f.fitWords() + f.systematicWords()
	if f.shard != "" {
		line += " --shard " + f.campaign.Shard.String()
	}
	if f.noFaults {
		line += " --no-faults"
	}
	if len(f.themes) > 0 {
		line += " --themes " + shellWord(strings.Join(f.themes, ","))
	}
	if f.untilLog != "" {
		line += " --until-log " + shell.Quote(f.untilLog)
	}
	if f.campaign.Strict {
		line += " --strict"
	}
	return line + f.endpoint.words()
}

// fitWords spells the flags for manifests that were given.
func (f *exploreFlags) fitWords() (text string) {
	for _, word := range f.fit.Words() {
		text += " " + shell.Quote(word)
	}
	return text
}

// systematicWords spells the flags of the systematic search that were given.
func (f *exploreFlags) systematicWords() (text string) {
	if f.campaign.Exhaust > 0 {
		text += fmt.Sprintf(" --exhaust %d", f.campaign.Exhaust)
	}
	if f.staleLists {
		text += " --stale-lists"
	}
	return text
}

func replayCommand(finding explore.Finding) string {
	if finding.File == "" {
		return ""
	}
	return "csisim run " + shellWord(finding.File)
}

// shellWord makes a path safe to paste as an argument.
func shellWord(path string) string {
	if len(path) > 1 && path[0] == '-' {
		path = "./" + path
	}
	return shell.Quote(path)
}
