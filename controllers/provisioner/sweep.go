package provisioner

import "github.com/csisim/csisim/controllers/internal/sidecar"

var sweepOnDemand = sidecar.SweepOnDemand
