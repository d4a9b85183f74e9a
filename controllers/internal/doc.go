// Package internal has no code. Each package below it is one component of the simulated cluster, of one of two sorts:
//
//   - A model is csisim's own implementation of a part of Kubernetes: binder, protection, attachdetach, scheduler,
//     kubelet, nodelifecycle, workloads and quota.
//   - Wiring runs upstream's unchanged sidecar in place of its main function: provisioner, attacher, resizer and
//     snapshotter, with what they share in sidecar.
//
// # The Upstream comment
//
// Below its imports, each file has a comment that begins with "Upstream:". It lists the files that this one follows, and
// the functions in them. A path that begins with pkg/ or cmd/ is in kubernetes/kubernetes at v1.34, unless the comment
// names another release. Any other begins with the name of a repository of kubernetes-csi, at the version in go.mod. A file
// that only serves the simulator says "Upstream: none." and why.
//
// Two kinds of paragraph may follow. "Differs on purpose:" tells what was left out or changed to make runs repeatable or
// cheap. "Unintended difference:" tells where the file is known to behave differently without such a reason. Neither list
// is complete; docs/fidelity.md says what has been compared with a real cluster.
//
// The test in this package checks the sidecars' paths and functions against the module cache. To check those of
// Kubernetes, as when moving to a new release, give it a checkout:
//
//	go test ./controllers/internal -kubernetes ~/src/kubernetes
//
// # Differences that all models share
//
// On purpose, models have no jitter, metrics or client-side rate limits, and their log lines are not upstream's.
//
// The models of kube-controller-manager are several processes, each with informers of its own, so their caches can
// disagree and one can crash alone. Upstream's controllers share one informer factory and one process, and so a search
// treats them as one.
package internal
