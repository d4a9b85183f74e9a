package manifest

import (
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// modernize rewrites a VolumeSnapshot that says v1 but has the fields of v1alpha1, as published
// examples still do. It gives the reason for which a real cluster refuses the original.
func modernize(object runtime.Object, fields map[string]any) *problem {
	spec, _ := fields["spec"].(map[string]any)
	source, _ := spec["source"].(map[string]any)
	if _, ok := object.(*snapshotv1.VolumeSnapshot); !ok || len(source) != 2 || source["kind"] != "PersistentVolumeClaim" || source["name"] == nil {
		return nil
	}
	spec["source"] = map[string]any{"persistentVolumeClaimName": source["name"]}
	if class := spec["snapshotClassName"]; class != nil && spec["volumeSnapshotClassName"] == nil {
		spec["volumeSnapshotClassName"] = class
		delete(spec, "snapshotClassName")
	}
	return problemf(path{"spec"}, "a real cluster refuses these fields of v1alpha1; v1 has spec.source.persistentVolumeClaimName and spec.volumeSnapshotClassName")
}
