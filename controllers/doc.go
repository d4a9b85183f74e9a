// Package controllers has the main function of each process of the standard cluster: upstream's
// sidecars, and models of the storage parts of Kubernetes.
//
// Package scenarios starts them all. Use them directly only to build a smaller world with package
// sim. Each component's code is a package under internal.
package controllers
