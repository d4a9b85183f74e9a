package names

import (
	"cmp"
	"slices"
	"strings"
)

// The names that traces and scripts have for the kinds that matter to storage.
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
	DaemonSet     = "daemonset"
	Job           = "job"
	CronJob       = "cronjob"
	CSIDriverKind = "csidriver"
)

// A CSI call is about a volume or a snapshot of the backend. Traces name these like kinds, but they are not API objects.
const (
	Volume   = "volume"
	Snapshot = "snapshot"
)

// Kind holds the names of one built-in kind.
type Kind struct {
	// Kind is the name in a manifest, such as "PersistentVolumeClaim".
	Kind string
	// TraceName is the name in traces and scripts. It is empty if that is Kind in lower case.
	TraceName string
	// ShortNames are those that the API server's discovery offers to kubectl.
	ShortNames []string
}

// Kinds lists the built-in kinds that have a name besides their own. Other kinds need no row.
var Kinds = []Kind{
	{"PersistentVolume", PV, []string{"pv"}},
	{"PersistentVolumeClaim", PVC, []string{"pvc"}},
	{"StorageClass", SC, []string{"sc"}},
	{"VolumeAttachment", VA, nil},
	{"VolumeAttributesClass", VAC, []string{"vac"}},
	{"VolumeSnapshot", VS, []string{"vs"}},
	{"VolumeSnapshotClass", VSClass, []string{"vsclass", "vsclasses"}},
	{"VolumeSnapshotContent", VSC, []string{"vsc", "vscs"}},
	{"CustomResourceDefinition", CRD, []string{"crd", "crds"}},

	{"CertificateSigningRequest", "", []string{"csr"}},
	{"ConfigMap", "", []string{"cm"}},
	{"CronJob", "", []string{"cj"}},
	{"DaemonSet", "", []string{"ds"}},
	{"Deployment", "", []string{"deploy"}},
	{"Endpoints", "", []string{"ep"}},
	{"Event", "", []string{"ev"}},
	{"HorizontalPodAutoscaler", "", []string{"hpa"}},
	{"Ingress", "", []string{"ing"}},
	{"IPAddress", "", []string{"ip"}},
	{"LimitRange", "", []string{"limits"}},
	{"Namespace", "", []string{"ns"}},
	{"NetworkPolicy", "", []string{"netpol"}},
	{"Node", "", []string{"no"}},
	{"Pod", "", []string{"po"}},
	{"PodDisruptionBudget", "", []string{"pdb"}},
	{"PriorityClass", "", []string{"pc"}},
	{"ReplicaSet", "", []string{"rs"}},
	{"ReplicationController", "", []string{"rc"}},
	{"ResourceQuota", "", []string{"quota"}},
	{"Service", "", []string{"svc"}},
	{"ServiceAccount", "", []string{"sa"}},
	{"StatefulSet", "", []string{"sts"}},
}

// KindNamed returns the names of a kind, such as "PersistentVolume", whose case does not matter.
func KindNamed(kind string) Kind {
	for _, row := range Kinds {
		if strings.EqualFold(row.Kind, kind) {
			return row
		}
	}
	return Kind{Kind: kind}
}

// KindWithShortName finds the kind that kubectl means by a short name such as "sts".
func KindWithShortName(short string) (Kind, bool) {
	for _, row := range Kinds {
		if slices.Contains(row.ShortNames, short) {
			return row, true
		}
	}
	return Kind{}, false
}

// InTrace returns the name that traces and scripts have for the kind.
func (k Kind) InTrace() string { return cmp.Or(k.TraceName, strings.ToLower(k.Kind)) }
