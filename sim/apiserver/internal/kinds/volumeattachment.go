package kinds

import (
	"math"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// These rules follow k8s.io/kubernetes/pkg/registry/storage/volumeattachment/strategy.go and
// k8s.io/kubernetes/pkg/apis/storage/validation/validation.go.

var attachmentRules = rules[*storagev1.VolumeAttachment]{
	Traits: Traits{
		ConditionalUpdate: true, ReturnDeleted: true, recheck: []check{wholeObject, wholeObject}, statusChecksMetadataOnce: true,
	},
	defaults: func(attachment *storagev1.VolumeAttachment) {
		if inline := attachment.Spec.Source.InlineVolumeSpec; inline != nil {
			roundUp(inline.Capacity)
			defaultPersistentSource(&inline.PersistentVolumeSource)
		}
	},
	validate: validateAttachment,
	validateCreate: func(attachment *storagev1.VolumeAttachment) field.ErrorList {
		var p problems
		p.driverName(specPath.Child("attacher"), attachment.Spec.Attacher)
		if name := attachment.Spec.Source.PersistentVolumeName; name != nil {
			p.subdomain(specPath.Child("source", "persistentVolumeName"), *name)
		}
		return p.list
	},
	validateUpdate: func(_ Cluster, attachment, old *storagev1.VolumeAttachment) field.ErrorList {
		var p problems
		p.immutable(specPath, &attachment.Spec, &old.Spec)
		return p.list
	},
	prepareStatus: func(cluster Cluster, attachment, old *storagev1.VolumeAttachment) {
		// A write to a VolumeAttachment's status cannot change its metadata. For a PV or a PVC, it can.
		attachment.Labels, attachment.Annotations = old.Labels, old.Annotations
		attachment.Finalizers, attachment.OwnerReferences = old.Finalizers, old.OwnerReferences
		attachment.DeletionTimestamp = old.DeletionTimestamp
		for _, failure := range []*storagev1.VolumeError{attachment.Status.AttachError, attachment.Status.DetachError} {
			if failure != nil && !cluster.MutableAllocatableCount() {
				failure.ErrorCode = nil
			}
		}
	},
	validateStatus: func(_ Cluster, attachment, _ *storagev1.VolumeAttachment) field.ErrorList {
		once := validateAttachmentStatus(&attachment.Status)
		return append(once, once...) // The real server validates twice, and reports each error twice.
	},
}

func validateAttachment(attachment *storagev1.VolumeAttachment) field.ErrorList {
	var p problems
	p.present(specPath.Child("attacher"), attachment.Spec.Attacher)
	const exactlyOne = "must specify exactly one of inlineVolumeSpec and persistentVolumeName"
	path := specPath.Child("source")
	switch name, inline := attachment.Spec.Source.PersistentVolumeName, attachment.Spec.Source.InlineVolumeSpec; {
	case name == nil && inline == nil:
		p.required(path, exactlyOne)
	case name != nil && inline != nil:
		p.forbidden(path, exactlyOne)
	case inline != nil:
		p.volumeSpec(path.Child("inlineVolumeSpec"), inline, true)
	case *name == "":
		p.required(path.Child("persistentVolumeName"), "must specify non empty persistentVolumeName")
	}
	p.subdomain(specPath.Child("nodeName"), attachment.Spec.NodeName)
	return p.list
}

func validateAttachmentStatus(status *storagev1.VolumeAttachmentStatus) field.ErrorList {
	const mostMetadataBytes, longestMessage = 256 << 10, 1024
	var p problems
	if totalBytes(status.AttachmentMetadata) > mostMetadataBytes {
		p.add(field.TooLong(statusPath.Child("attachmentMetadata"), "", mostMetadataBytes))
	}
	check := func(path *field.Path, failure *storagev1.VolumeError) {
		if failure == nil {
			return
		}
		if len(failure.Message) > longestMessage {
			// The real message quotes the wrong limit.
			p.add(field.TooLong(path.Child("message"), "", mostMetadataBytes))
		}
		if code := failure.ErrorCode; code != nil && *code < 0 {
			p.invalid(path.Child("errorCode"), *code, validation.InclusiveRangeError(0, math.MaxInt32))
		}
	}
	check(statusPath.Child("attachError"), status.AttachError)
	check(statusPath.Child("detachError"), status.DetachError)
	return p.list
}
