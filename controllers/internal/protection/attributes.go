package protection

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - pkg/controller/volume/vacprotection/vac_protection_controller.go: NewVACProtectionController, processVAC,
//     isBeingUsed, getPVCReferencedVACNames, getPVReferencedVACNames

const byAttributesClass = "volumeAttributesClass"

// RunAttributesClasses is the main function of the VolumeAttributesClass protection controller's
// process, which keeps a deleted class for as long as a volume or a claim names it. It returns
// when the process ends.
func RunAttributesClasses(p *sim.Process) {
	p.ShareWatchedObjects()
	informers := p.Informers(0)
	classes := informers.Storage().V1().VolumeAttributesClasses()
	c := &attributesController{client: p.Client(), classes: classes.Lister()}
	queue := p.NewQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
	attributesFinalizer.watch(classes.Informer(), func(class metav1.Object) { queue.Add(class.GetName()) })
	enqueueUnreferenced := func(old, current any) {
		for _, name := range attributesClassesOf(old) {
			if !slices.Contains(attributesClassesOf(current), name) {
				queue.Add(name)
			}
		}
	}
	core := informers.Core().V1()
	volumes, claims := core.PersistentVolumes().Informer(), core.PersistentVolumeClaims().Informer()
	index := func(user any) ([]string, error) { return attributesClassesOf(user), nil }
	for _, users := range []cache.SharedIndexInformer{volumes, claims} {
		utilruntime.Must(users.AddIndexers(cache.Indexers{byAttributesClass: index}))
		_, err := users.AddEventHandler(cache.ResourceEventHandlerFuncs{
			UpdateFunc: enqueueUnreferenced,
			DeleteFunc: func(old any) { enqueueUnreferenced(old, nil) },
		})
		utilruntime.Must(err)
		c.users = append(c.users, users.GetIndexer())
	}
	if !informers.Sync() {
		return
	}
	p.Work(queue, 1, c.sync)
	<-p.Context().Done()
}

// attributesClassesOf lists the classes that a volume or a claim refers to. For a claim these are the current class,
// the requested class, and the target of a modification in progress. Like upstream, it ignores tombstones, so a
// deletion that a watch has missed queues no class.
func attributesClassesOf(user any) []string {
	var names []string
	switch user := user.(type) {
	case *v1.PersistentVolume:
		names = []string{ptr.Deref(user.Spec.VolumeAttributesClassName, "")}
	case *v1.PersistentVolumeClaim:
		names = []string{
			ptr.Deref(user.Status.CurrentVolumeAttributesClassName, ""),
			ptr.Deref(user.Spec.VolumeAttributesClassName, ""),
			ptr.Deref(user.Status.ModifyVolumeStatus, v1.ModifyVolumeStatus{}).TargetVolumeAttributesClassName,
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

type attributesController struct {
	client  kubernetes.Interface
	classes storagelisters.VolumeAttributesClassLister
	users   []cache.Indexer
}

// inUse reads only the caches. Unlike the PVC protection controller, this one does not ask the API server before it
// removes its finalizer.
func (c *attributesController) inUse(name string) bool {
	return slices.ContainsFunc(c.users, func(users cache.Indexer) bool {
		keys, err := users.IndexKeys(byAttributesClass, name)
		return err != nil || len(keys) > 0
	})
}

func (c *attributesController) sync(ctx context.Context, name string) error {
	class, err := c.classes.Get(name)
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	class = class.DeepCopy()
	switch {
	case attributesFinalizer.missingFrom(class):
		attributesFinalizer.addTo(class)
	case attributesFinalizer.blocks(class) && !c.inUse(name):
		attributesFinalizer.removeFrom(class)
	default:
		return nil
	}
	_, err = c.client.StorageV1().VolumeAttributesClasses().Update(ctx, class, metav1.UpdateOptions{})
	return err
}
