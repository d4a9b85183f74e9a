package manifest

import (
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// modernize converts a VolumeSnapshot that has apiVersion v1 but the fields of v1alpha1, as some published examples
// still do. It returns the reason why a real cluster would reject the original.
func modernize(object runtime.Object, fields map[string]any) *problem {
	spec, _ := fields["spec"].(map[string]any)
	source, _ := spec["source"].(map[string]any)
	_, isSnapshot := object.(*snapshotv1.VolumeSnapshot)
	if !isSnapshot || len(source) != 2 || source["kind"] != "PersistentVolumeClaim" || source["name"] == nil {
		return nil
	}
	spec["source"] = map[string]any{"persistentVolumeClaimName": source["name"]}
	if class := spec["snapshotClassName"]; class != nil && spec["volumeSnapshotClassName"] == nil {
		spec["volumeSnapshotClassName"] = class
		delete(spec, "snapshotClassName")
	}
	return problemf(path{"spec"}, "a real cluster refuses these fields of v1alpha1; "+
		"v1 has spec.source.persistentVolumeClaimName and spec.volumeSnapshotClassName")
}
