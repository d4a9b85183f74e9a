// Package builtin knows Kubernetes' own kinds, for code that runs outside a world.
package builtin

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// Scheme is a copy of client-go's. That one is not safe to read beside a world, since the
// provisioner's library writes to it at every start.
var Scheme = func() *runtime.Scheme {
	own := runtime.NewScheme()
	for kind := range scheme.Scheme.AllKnownTypes() {
		if object, err := scheme.Scheme.New(kind); err == nil {
			own.AddKnownTypeWithName(kind, object)
		}
	}
	return own
}()
