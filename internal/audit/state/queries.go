package state

import storagev1 "k8s.io/api/storage/v1"

// StorageClass returns nil if there is none of that name now.
func (st *State) StorageClass(name string) *storagev1.StorageClass { return st.classes[name] }

// PVCs returns every PersistentVolumeClaim so far, removed or not, oldest first.
func (st *State) PVCs() List[*PVC] { return List[*PVC]{st.claims.all} }

// PVC returns the latest PersistentVolumeClaim of that name, removed or not, or nil.
func (st *State) PVC(namespace, name string) *PVC { return st.claims.named(namespace, name) }

// PVs returns every PersistentVolume so far, removed or not, oldest first.
func (st *State) PVs() List[*PV] { return List[*PV]{st.volumes.all} }

// PV returns the latest PersistentVolume of that name, removed or not, or nil.
func (st *State) PV(name string) *PV { return st.volumes.named("", name) }

// Pods returns every pod so far, removed or not, oldest first.
func (st *State) Pods() List[*Pod] { return List[*Pod]{st.pods.all} }

// VolumeAttachments returns every VolumeAttachment so far, removed or not, oldest first.
func (st *State) VolumeAttachments() List[*Attachment] { return List[*Attachment]{st.attachments.all} }

// VolumeAttachment returns the latest VolumeAttachment of that name, removed or not, or nil.
func (st *State) VolumeAttachment(name string) *Attachment {
	return st.attachments.named("", name)
}

// VolumeSnapshots returns every VolumeSnapshot so far, removed or not, oldest first.
func (st *State) VolumeSnapshots() List[*Snapshot] { return List[*Snapshot]{st.snapshots.all} }

// VolumeSnapshot returns the latest VolumeSnapshot of that name, removed or not, or nil.
func (st *State) VolumeSnapshot(namespace, name string) *Snapshot {
	return st.snapshots.named(namespace, name)
}

// SnapshotContents returns every VolumeSnapshotContent so far, removed or not, oldest first.
func (st *State) SnapshotContents() List[*SnapshotContent] {
	return List[*SnapshotContent]{st.contents.all}
}

// SnapshotContent returns the latest VolumeSnapshotContent of that name, removed or not, or nil.
func (st *State) SnapshotContent(name string) *SnapshotContent { return st.contents.named("", name) }

// AttributesClasses returns every VolumeAttributesClass so far, removed or not, oldest first.
func (st *State) AttributesClasses() List[*AttributesClass] {
	return List[*AttributesClass]{st.attributeClasses.all}
}

// AttributesClass returns the latest VolumeAttributesClass of that name, removed or not, or nil.
func (st *State) AttributesClass(name string) *AttributesClass {
	return st.attributeClasses.named("", name)
}
