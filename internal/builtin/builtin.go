// Package builtin knows the kinds that have Go types: Kubernetes' own, and those of volume snapshots.
package builtin

import (
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// Scheme stands in for client-go's. That one is not safe to read beside a world, since the
// provisioner's library writes to it at every start.
var Scheme = func() *runtime.Scheme {
	own := runtime.NewScheme()
	metav1.AddToGroupVersion(own, schema.GroupVersion{Version: "v1"})
	utilruntime.Must(scheme.AddToScheme(own))
	utilruntime.Must(snapshotv1.AddToScheme(own))
	return own
}()

// Codecs are the serializers for Scheme.
var Codecs = serializer.NewCodecFactory(Scheme)
