package scenarios

import (
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/sim/trace"
)

// RuleOption changes which steps a hold or a fault applies to, or its error.
type RuleOption func(*rule)

type rule struct {
	counts  cluster.Counts
	message string
}

// Skip lets the first n matching steps pass.
func Skip(n int) RuleOption { return func(r *rule) { r.counts.Skip = n } }

// Times applies a hold or a fault to n steps. Zero means all of them, until Release.
func Times(n int) RuleOption { return func(r *rule) { r.counts.Times = n } }

// Message sets the text of a fault's error.
func Message(text string) RuleOption { return func(r *rule) { r.message = text } }

func (r rule) with(options []RuleOption) rule {
	for _, option := range options {
		option(&r)
	}
	return r
}

// Hold keeps back every step that the selector picks, until Release. Holding a watch event also holds the later
// events of that watch. A hold that never matches a step is an error.
func (c *Cluster) Hold(step string, options ...RuleOption) {
	c.inner.Hold(step, rule{}.with(options).counts)
}

// Fail makes the next step that the selector picks fail: a request before its effect, a reply after it. A fault that
// never fires is an error.
//
// The code is a gRPC code for a CSI call, a reason such as "Timeout" for an API call, and "Closed" or "Expired" for a
// watch. An empty code picks the usual one.
func (c *Cluster) Fail(step, code string, options ...RuleOption) {
	r := rule{counts: cluster.Counts{Times: 1}}.with(options)
	c.inner.Fail(step, trace.Failure{Code: code, Message: r.message}, r.counts)
}

// Release ends the holds and faults that were set with this selector. With "" it ends all of them.
func (c *Cluster) Release(step string) { c.inner.Release(step) }

// Processes lists the cluster's processes, whether or not they are running.
func (c *Cluster) Processes() []string { return c.inner.Processes() }

// Crash kills a process. Its memory is lost, and it stays down until Start. A node plugin stays registered, as when
// its container crashes, and the kubelet's calls fail with Unavailable.
func (c *Cluster) Crash(process string) { c.inner.Crash(process) }

// CrashPod is Crash for a node plugin whose whole pod goes, as in an upgrade. The kubelet deregisters the driver and
// takes it off the CSINode until Start.
func (c *Cluster) CrashPod(process string) { c.inner.CrashPod(process) }

// Start starts a process that has crashed.
func (c *Cluster) Start(process string) { c.inner.Start(process) }

// StartStale is Start for a process that reaches an API server whose watch cache lags. The first list of each of its
// informers shows the store as it was that many writes ago, and its watch then brings those writes. Each trace.Change
// counts as one write. The lists never go back beyond the cluster's set-up, and other reads stay fresh.
func (c *Cluster) StartStale(process string, writes int) { c.inner.StartStale(process, writes) }

// Freeze suspends a process until Thaw, as SIGSTOP or a paused machine would. The process keeps its memory, and the
// clock goes on without it. Drivers and kubelets cannot be frozen.
func (c *Cluster) Freeze(process string) { c.inner.Freeze(process) }

// FreezeWorkers keeps a process's work queues from handing out keys until Thaw. Keys still gather and coalesce, and
// syncs in progress finish. It does not work for a driver or for a controller of your own.
func (c *Cluster) FreezeWorkers(process string) { c.inner.FreezeWorkers(process) }

// FreezeHandlers keeps a process's informers from notifying their handlers until Thaw, while their caches stay up to
// date. The handlers then hear of every change, in order. A controller of your own must use sim.NewInformer.
func (c *Cluster) FreezeHandlers(process string) { c.inner.FreezeHandlers(process) }

// Thaw lets a frozen process, or its frozen workers or handlers, go on.
func (c *Cluster) Thaw(process string) { c.inner.Thaw(process) }

// AddNode starts a new machine, whose kubelet registers it.
func (c *Cluster) AddNode(name string) { c.inner.AddNode(name) }

// StopNode cuts a machine's power. Its kubelet, plugins, containers and mounts are gone, but its disks stay attached.
// The control plane notices after 50 seconds.
func (c *Cluster) StopNode(name string) { c.inner.StopNode(name) }

// StartNode boots a machine that was stopped.
func (c *Cluster) StartNode(name string) { c.inner.StartNode(name) }

// DeleteNode destroys a machine, which detaches its volumes, and deletes its Node. To delete only the object, use Delete.
func (c *Cluster) DeleteNode(name string) { c.inner.DeleteNode(name) }

// ChangeBackend calls a function that changes a driver's storage without the driver's knowledge, as an administrator
// might. The driver is not blamed for what its Backend shows afterwards.
func (c *Cluster) ChangeBackend(change func()) { c.inner.ChangeBackend(change) }
