package replay

import "github.com/csisim/csisim/internal/fidelity/compare"

var known = []compare.Known{}
