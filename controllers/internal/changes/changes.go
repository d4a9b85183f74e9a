// Package changes feeds a model's queues from its informers.
package changes

import (
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
)

// Upstream: none. Upstream's controllers each spell out these three handlers.

// Enqueue calls add with the key of each object that is added, updated or deleted.
func Enqueue(informer cache.SharedInformer, add func(key string)) {
	enqueue := func(object any) {
		key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(object)
		utilruntime.Must(err)
		add(key)
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    enqueue,
		UpdateFunc: func(_, object any) { enqueue(object) },
		DeleteFunc: enqueue,
	})
	utilruntime.Must(err)
}
