// Package protection models the controllers of kube-controller-manager that keep storage from being deleted while it
// is in use: a claim by a pod, a volume by a claim, and a VolumeAttributesClass by a volume or a claim.
//
// Admission puts a finalizer on every new object of these kinds, so deleting one only marks it Terminating. These
// controllers remove the finalizer once the object is unused. They update the whole object with its resourceVersion,
// so a stale cache leads to a Conflict and a retry, and never undoes another controller's change.
package protection

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
)

// Upstream:
//   - pkg/controller/volume/protectionutil/utils.go: IsDeletionCandidate, NeedToAddFinalizer

type finalizer string

const (
	claimFinalizer      finalizer = "kubernetes.io/pvc-protection"
	volumeFinalizer     finalizer = "kubernetes.io/pv-protection"
	attributesFinalizer finalizer = "kubernetes.io/vac-protection"
)

// blocks reports whether the object is Terminating and waits for this finalizer.
func (f finalizer) blocks(object metav1.Object) bool {
	return object.GetDeletionTimestamp() != nil && slices.Contains(object.GetFinalizers(), string(f))
}

// missingFrom reports whether an object that is not being deleted lacks the finalizer. The controllers then put it
// back, which is why removing it by hand works only after the deletion.
func (f finalizer) missingFrom(object metav1.Object) bool {
	return object.GetDeletionTimestamp() == nil && !slices.Contains(object.GetFinalizers(), string(f))
}

func (f finalizer) addTo(object metav1.Object) {
	object.SetFinalizers(append(object.GetFinalizers(), string(f)))
}

func (f finalizer) removeFrom(object metav1.Object) {
	object.SetFinalizers(slices.DeleteFunc(object.GetFinalizers(), func(name string) bool { return name == string(f) }))
}

// watch calls enqueue for each object that may need the finalizer added or removed.
func (f finalizer) watch(informer cache.SharedInformer, enqueue func(metav1.Object)) {
	changed := func(changed any) {
		if object := changed.(metav1.Object); f.blocks(object) || f.missingFrom(object) {
			enqueue(object)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    changed,
		UpdateFunc: func(_, object any) { changed(object) },
	})
	utilruntime.Must(err)
}
