// Package sim is csisim's engine. [NewInformer] is the only name in it that is meant for users and covered by the
// compatibility promise. The rest is exported for csisim's own packages only, and may change in any release. To write
// a test, use package scenarios.
//
// A [World] is one run, on the virtual clock of a testing/synctest bubble. A [Process] is one incarnation of a named
// process, from its start until it crashes. Whatever crosses a process boundary (an API request, its reply, a watch
// event, a gRPC call, its reply) blocks as a waiting step. The world waits until it is quiescent, which means that
// every goroutine is blocked. It then lets a [Strategy] choose one of the waiting steps, applies it, and records it in
// the trace.
//
// The engine has no rules about how storage behaves; those are in the controllers and the checks. It does know the
// shape of CSI messages and of the storage kinds, to label steps, to keep secrets out of the trace and to offer typed
// clients. That knowledge is in csi.go. The files user_controller*.go host a controller that was written for a real
// cluster, and package internal/hooks holds whatever depends on the internals of Go or of a library.
//
// # Why runs repeat
//
// Between two steps the Go scheduler must have nothing to decide. So informers call their handlers from one goroutine
// in a fixed order, work queues hand out one item at a time and only when the world is quiescent, and timers that fall
// due together fire one by one. What goroutines still produce concurrently (steps, log lines, Events) is collected in
// an inbox and sorted before anything looks at it.
package sim
