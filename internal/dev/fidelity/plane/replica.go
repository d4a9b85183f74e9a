package plane

import (
	"fmt"
	"net/http"
	"path/filepath"
)

// Replica is one process of a deployment.
type Replica struct {
	// Name is the simulator's, such as "attacher-2". It is also the replica's identity on a Lease.
	Name string

	group     *Group
	program   string
	arguments []string
	// ready is what the process logs once it has started its work, or has begun to campaign for the Lease.
	ready     string
	logs, log string
	starts    int
	process   *process
	// proxy is nil unless there is leader election or a link.
	proxy *apiProxy
}

func (r *Replica) launch() (err error) {
	r.starts++
	if r.starts == 1 {
		r.log = filepath.Join(r.logs, r.Name)
	} else {
		r.log = filepath.Join(r.logs, fmt.Sprintf("%s.start-%d", r.Name, r.starts))
	}
	// A pod's environment tells the provisioner where to publish capacity, and an elector where its Lease is.
	r.process, err = r.group.spawn(r.log, []string{"NAMESPACE=default", "POD_NAMESPACE=default"}, r.program, r.arguments...)
	return err
}

// Crash kills the process, which leaves its Lease to run out.
func (r *Replica) Crash() error {
	r.process.mayExit.Store(true)
	if err := r.process.Kill(); err != nil {
		return fmt.Errorf("crashing %s: %w", r.Name, err)
	}
	<-r.process.exited
	return nil
}

// Start restarts the process after Crash, and waits until it is ready.
func (r *Replica) Start() error {
	if err := r.launch(); err != nil {
		return err
	}
	return r.group.plane.await(r.Name+" to start", r.group.logged(r.log, r.ready))
}

// FreezeAfter sends SIGSTOP to one of several replicas when the API server has answered the first
// of its requests that matches, and before the answer reaches it.
func (r *Replica) FreezeAfter(matches func(*http.Request) bool) {
	process := r.process
	process.mayExit.Store(true) // It may lose its Lease.
	r.proxy.hook.Store(&oneShotHook{matches, func() error { return process.freeze() }})
}

// Thaw sends SIGCONT.
func (r *Replica) Thaw() error { return r.process.thaw() }

// Exited reports whether the process has ended.
func (r *Replica) Exited() bool {
	select {
	case <-r.process.exited:
		return true
	default:
		return false
	}
}
