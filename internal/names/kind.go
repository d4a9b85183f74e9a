package names

// The names that traces and scripts have for the kinds that storage is about.
const (
	PVC           = "pvc"
	PV            = "pv"
	SC            = "sc"
	VA            = "va"
	VAC           = "vac"
	VS            = "vs"
	VSC           = "vsc"
	VSClass       = "vsclass"
	CRD           = "crd"
	Pod           = "pod"
	Node          = "node"
	CSINode       = "csinode"
	Lease         = "lease"
	Secret        = "secret"
	Namespace     = "namespace"
	Event         = "event"
	StatefulSet   = "statefulset"
	ReplicaSet    = "replicaset"
	Deployment    = "deployment"
	CSIDriverKind = "csidriver"
)

// A CSI call is about one of these, which are no API objects.
const (
	Volume   = "volume"
	Snapshot = "snapshot"
)
