package sidecar

import (
	"github.com/spf13/pflag"

	"github.com/csisim/csisim/sim"
)

func Lead(p *sim.Process, set *pflag.FlagSet, lock string, run func()) { run() }
