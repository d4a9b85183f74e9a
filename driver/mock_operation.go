package driver

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/csisim/csisim/internal/hosting/pausepoint"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// mockPausePoints names the pause point of each method that changes the backend.
var mockPausePoints = map[string]string{
	"CreateVolume":              "creating",
	"DeleteVolume":              "deleting",
	"ControllerPublishVolume":   "attaching",
	"ControllerUnpublishVolume": "detaching",
	"ControllerExpandVolume":    "expanding",
	"ControllerModifyVolume":    "modifying",
	"CreateSnapshot":            pausepoint.CreateSnapshot,
	"DeleteSnapshot":            pausepoint.DeleteSnapshot,
	"NodeExpandVolume":          "node-expanding",
	"NodeStageVolume":           "staging",
	"NodeUnstageVolume":         "unstaging",
	"NodePublishVolume":         "publishing",
	"NodeUnpublishVolume":       "unpublishing",
}

// mockQueries are the methods that change nothing.
var mockQueries = func() (queries []string) {
	for _, method := range names.Methods {
		served := method.Service == names.IdentityService || method.Service == names.ControllerService || method.Service == names.NodeService
		if served && !method.Mutates() {
			queries = append(queries, method.Name)
		}
	}
	return queries
}()

var errMockStopped = status.Error(codes.Unavailable, "the driver has stopped")

// mockProcess is one of the driver's processes, from its start until it crashes.
type mockProcess struct {
	*Mock
	host Host
}

// mockKey identifies what only one operation at a time may work on. The key of a controller's operation has no node.
type mockKey struct {
	volume, node string
	// snapshot says that volume is the name or id of a snapshot.
	snapshot bool
}

// mockTask is what a call asks of the backend. Its functions run under the mutex.
type mockTask struct {
	method string
	key    mockKey
	// name is set by CreateVolume, which has no id to put in the key.
	name string
	// source is the volume that CreateSnapshot reads.
	source string
	// plan gives the change to make, nil if there is nothing to do, or an error. A slow operation plans again when it
	// ends, because the backend may have changed meanwhile.
	plan func() (mockChange, error)
	// begin, if set, is what a slow operation changes as soon as it is accepted.
	begin mockChange
}

// mockOperation is a slow task that the backend has accepted.
type mockOperation struct {
	mockTask
	due time.Time
	// origin is the process that started the operation. The effects are reported through it, even after it has crashed.
	origin Host
	// waiter is the process whose handler waits for the operation. Other calls for the key get Aborted only while it is
	// alive.
	waiter Host
	done   chan struct{}
	err    error
}

func hostIsDead(host Host) bool { return host.Context().Err() != nil }

// perform returns nil only when the task's work is finished.
func (p mockProcess) perform(ctx context.Context, task mockTask) error {
	for {
		p.mutex.Lock()
		operation, inherited, effects, err := p.submit(ctx, task)
		p.mutex.Unlock()
		for _, effect := range effects {
			p.host.Report(effect)
		}
		if operation == nil {
			return err
		}
		if !inherited {
			p.schedule(operation)
		}
		// The handler waits beyond the caller's deadline, so that a retry gets Aborted and cannot overtake the
		// operation.
		select {
		case <-operation.done:
		case <-p.host.Context().Done():
		}
		switch {
		case hostIsDead(p.host):
			return errMockStopped
		case !inherited:
			return operation.err
		}
	}
}

// submit refuses a task, does it at once, or gives an operation to wait for: its own, or
// one inherited from a dead process, after which the task must be submitted again.
func (p mockProcess) submit(
	ctx context.Context, task mockTask,
) (operation *mockOperation, inherited bool, effects []trace.Effect, err error) {
	if hostIsDead(p.host) {
		return nil, false, nil, errMockStopped
	}
	// A call whose caller has given up could otherwise take effect after the call that undoes it.
	if err := ctx.Err(); err != nil {
		return nil, false, nil, status.FromContextError(err).Err()
	}
	if task.name != "" {
		task.key.volume = p.idFor(task.name)
	}
	for _, earlier := range p.operations {
		if earlier.key != task.key {
			continue
		}
		if !hostIsDead(earlier.waiter) {
			return nil, false, nil, status.Errorf(codes.Aborted, "%s is still in progress for %s %s", earlier.method,
				task.noun(), task.subject())
		}
		earlier.waiter = p.host
		return earlier, true, nil, nil
	}

	change, err := task.plan()
	if change == nil {
		return nil, false, nil, err
	}
	latency := p.config.Latency[task.method]
	if latency <= 0 && !p.config.PausePoints {
		return nil, false, change(), nil
	}
	if task.begin != nil {
		effects = task.begin()
	}
	operation = &mockOperation{
		mockTask: task, due: time.Now().Add(latency), origin: p.host, waiter: p.host, done: make(chan struct{}),
	}
	p.operations = append(p.operations, operation)
	return operation, false, effects, nil
}

// subject is the volume as the caller knows it.
func (t mockTask) subject() string { return cmp.Or(t.name, t.key.volume) }

func (t mockTask) noun() string {
	if t.key.snapshot {
		return "snapshot"
	}
	return "volume"
}

// schedule uses a timer, not a sleeping goroutine, so that a run can end before it is due.
func (m *Mock) schedule(operation *mockOperation) {
	if wait := time.Until(operation.due); wait > 0 {
		time.AfterFunc(wait, func() { m.complete(operation) })
	} else {
		go m.complete(operation)
	}
}

func (m *Mock) complete(operation *mockOperation) {
	m.mutex.Lock()
	pending := slices.Contains(m.operations, operation)
	m.mutex.Unlock()
	if !pending {
		return
	}
	var injected error
	if !hostIsDead(operation.origin) {
		injected = operation.origin.Pause(mockPausePoints[operation.method], operation.subject())
	}

	// A crash releases all of a process's paused operations at once. The first to get here completes them all, oldest
	// first, so that their order does not depend on the Go scheduler.
	m.mutex.Lock()
	now := time.Now()
	ending := m.take(func(other *mockOperation) bool {
		return other == operation || hostIsDead(other.origin) && !other.due.After(now)
	})
	effects := make([][]trace.Effect, len(ending))
	for i, ended := range ending {
		var change mockChange
		change, ended.err = ended.plan()
		if change != nil {
			effects[i] = change()
		}
		if ended == operation && injected != nil {
			ended.err = outcomeUnknown(injected)
		}
	}
	m.mutex.Unlock()

	for i, ended := range ending {
		for _, effect := range effects[i] {
			ended.origin.Report(effect)
		}
	}
	for _, ended := range ending {
		close(ended.done)
	}
}

// outcomeUnknown turns an error into one that is not final. After a final code, Kubernetes assumes that nothing
// happened, and forgets the volume or the mount.
func outcomeUnknown(err error) error {
	failure := status.Convert(err)
	switch failure.Code() {
	case codes.Canceled, codes.DeadlineExceeded, codes.Unavailable, codes.Aborted:
		return err
	default:
		return status.Errorf(codes.Unavailable, "the backend's answer is unknown: %s: %s", failure.Code(), failure.Message())
	}
}

// take removes operations from those in progress. It needs the mutex.
func (m *Mock) take(match func(*mockOperation) bool) []*mockOperation {
	var taken, kept []*mockOperation
	for _, operation := range m.operations {
		if match(operation) {
			taken = append(taken, operation)
		} else {
			kept = append(kept, operation)
		}
	}
	m.operations = kept
	return taken
}

// abort ends operations without their change. It needs the mutex.
func (m *Mock) abort(reason string, match func(mockKey) bool) {
	for _, operation := range m.take(func(o *mockOperation) bool { return match(o.key) }) {
		operation.err = status.Errorf(codes.Aborted, "%s was cut short: %s", operation.method, reason)
		close(operation.done)
	}
}

// mockQuery answers a call that changes nothing: after its latency, and under the mutex.
func mockQuery[Response any](ctx context.Context, p mockProcess, method string,
	answer func() (*Response, error)) (*Response, error) {
	if latency := p.settings().Latency[method]; latency > 0 {
		select {
		case <-time.After(latency):
		case <-p.host.Context().Done():
		}
	}
	if hostIsDead(p.host) {
		return nil, errMockStopped
	}
	if err := ctx.Err(); err != nil {
		return nil, status.FromContextError(err).Err()
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return answer()
}
