package protection

import "github.com/csisim/csisim/sim"

// RunAttributesClasses is a skeleton for RESIZE to replace.
func RunAttributesClasses(*sim.Process) {}
