package kubelets

import "github.com/csisim/csisim/internal/dev/fidelity/compare"

var known = []compare.Known{}
