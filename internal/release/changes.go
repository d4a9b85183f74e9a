package release

// Change is one way in which a release differs from those before it.
type Change int

// The table says what each of these means.
const (
	OneVolumeUnderTwoNames Change = iota
	ReconstructedVolumeKeepsData
	StageCapabilitiesErrorIsUncertain
	TokensInSecrets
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
}
