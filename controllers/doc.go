// Package controllers lists the components of the standard cluster: upstream's sidecars, and models of the
// parts of Kubernetes that bear on storage. Each component's code is a package under internal.
//
// It is exported for csisim's own packages, and is not part of the promised API.
package controllers
