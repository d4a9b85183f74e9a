package replay

import "github.com/csisim/csisim/internal/dev/fidelity/compare"

var known = []compare.Known{{
	Reason: "the provisioner records that it waits for a detach only if the PV is released before that detach ends, " +
		"which is a race on a real cluster",
	Path: `^event pv/\S+ Normal VolumeDelete$`,
}, {
	Reason: "a pod with a local volume does not start on the real kubelet, whose machine has no disks",
	Place:  `^local-volumes,`, Path: `^(event pod/web (Normal Started|Warning FailedMount)|pod/web\.status\.phase)$`,
}}
