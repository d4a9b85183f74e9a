package release

// Change is one way in which a release differs from those before it.
type Change int

// The table says what each of these means.
const (
	OneVolumeUnderTwoNames Change = iota
	ReconstructedVolumeKeepsData
	StageCapabilitiesErrorIsUncertain
	TokensInSecrets

	ClaimUnusedCondition
	BinderRetries
	WaitingForDetachEvent
	AttachDetachHandlesTombstones
	StorageCapacityScoring
	StatefulSetMaxUnavailable
	WorkloadsAwaitOwnWrites
)

// Row describes a change. docs/kubernetes-versions.md is tested against the rows.
type Row struct {
	// Since is the oldest simulated release that has the change.
	Since Release
	// Component is the part of Kubernetes that changed.
	Component string
	// Before and After are whole sentences.
	Before, After string
}

var table = [...]Row{
	OneVolumeUnderTwoNames: {
		Since: V137, Component: "kubelet",
		Before: "A pod that has one volume under two names never starts.",
		After:  "The pod starts.",
	},
	ReconstructedVolumeKeepsData: {
		Since: V137, Component: "kubelet",
		Before: "After a restart, a final error from NodePublishVolume deletes `vol_data.json`, and the pod stays Terminating.",
		After:  "The file stays, and the volume is unpublished.",
	},
	StageCapabilitiesErrorIsUncertain: {
		Since: V137, Component: "kubelet",
		Before: "Any error from NodeGetCapabilities before a stage makes the kubelet forget an uncertain stage.",
		After:  "Only a final error does.",
	},
	TokensInSecrets: {
		Since: V137, Component: "kubelet",
		Before: "Service account tokens are in the volume context of NodePublishVolume.",
		After:  "They are in its secrets, if the CSIDriver has `serviceAccountTokenInSecrets`.",
	},
	ClaimUnusedCondition: {
		Since: V137, Component: "PVC protection",
		Before: "It writes only a PVC's finalizer.",
		After:  "It also keeps the condition `Unused` in a bound PVC's status, and so races the other writers of that status.",
	},
	BinderRetries: {
		Since: V137, Component: "binder",
		Before: "A sync that fails waits for the next change, or for the resync every 15 seconds.",
		After:  "It is also retried with a back-off that starts at 5 ms.",
	},
	WaitingForDetachEvent: {
		Since: V137, Component: "attach-detach",
		Before: `A pod whose volume is attached elsewhere gets the Event "Multi-Attach error".`,
		After:  `The Event says "Waiting for detach".`,
	},
	AttachDetachHandlesTombstones: {
		Since: V137, Component: "attach-detach",
		Before: "A deletion that only a new list reveals is ignored. The pod's volumes are then given up one a minute.",
		After:  "It is handled like any other deletion.",
	},
	StorageCapacityScoring: {
		Since: V137, Component: "scheduler",
		Before: "Free storage only rules nodes out.",
		After:  "The node on which unbound PVCs leave the largest share of storage free is preferred.",
	},
	StatefulSetMaxUnavailable: {
		Since: V137, Component: "StatefulSets",
		Before: "A rolling update replaces one pod at a time, whatever `maxUnavailable` says.",
		After:  "It replaces up to `maxUnavailable` pods at a time.",
	},
	WorkloadsAwaitOwnWrites: {
		Since: V137, Component: "StatefulSets and ReplicaSets",
		Before: "A set may be synced from a cache that lacks the pods and PVCs that it has just written.",
		After:  "The sync waits until the cache has them.",
	},
}
