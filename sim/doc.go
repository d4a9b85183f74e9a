// Package sim is csisim's engine. It knows no storage rule; most users want package
// scenarios, which builds a cluster on it.
//
// A [World] is one run, on the virtual clock of a testing/synctest bubble. A [Process] is
// one life of a named part of it. Whatever crosses a process boundary (an API request, its
// reply, a watch event, a gRPC call, its reply) parks as a step. The world waits until
// every goroutine is blocked, lets a [Strategy] choose one of the waiting steps, applies
// it, and records it in the trace.
//
// # Why runs repeat
//
// Between two steps the Go scheduler must have nothing to decide. So informers call their
// handlers from one goroutine in a fixed order, work queues hand out one item at a time
// and only when all else is still, and timers that fall due together fire one by one.
// What goroutines still produce side by side (steps, log lines, Events) is collected in
// an inbox and sorted before anything looks at it.
package sim
