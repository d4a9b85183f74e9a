package scenarios

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/csisim/csisim/internal/endpoint/remote"
	"github.com/csisim/csisim/sim/trace"
)

// A run over a socket can go wrong because the driver is lost, because csisim keeps a call from it, or because time
// runs out. This file keeps those from being anyone's finding. Each method does nothing in a cluster without an Endpoint.

// beginServing is for a cluster that from now on follows the wall clock. A refused call only fails there.
func (r *endpointRun) beginServing() {
	if r != nil {
		r.served = true
		r.run.FollowWallClock()
	}
}

func (r *endpointRun) refusal() error {
	if r.served {
		return nil
	}
	return r.run.Refusal()
}

// stopOnTrouble ends a run once the driver cannot be used, or a call has been kept from it.
func (r *endpointRun) stopOnTrouble(c *Cluster) {
	if r == nil {
		return
	}
	if trouble := cmp.Or(r.conn.Trouble(), r.refusal()); trouble != nil {
		c.world.GiveUp(trouble)
	}
}

// voidOnTrouble corrects the result of a run whose world has ended, and reports whether nothing in its trace may be
// judged. It comes before the clean-up.
func (r *endpointRun) voidOnTrouble(c *Cluster) (void bool) {
	if r == nil {
		return false
	}
	trouble, refusal := r.conn.Trouble(), r.refusal()
	if trouble == nil && refusal == nil {
		r.noteTimeouts(c)
		return false
	}
	c.result.Undecided, c.result.BadInput, c.result.Failures, c.result.Findings = trouble, nil, nil, nil
	if trouble == nil {
		c.result.BadInput = refusal
	}
	c.gaveUp, c.audited = nil, false
	return true
}

// noteTimeouts makes a run undecided if an operation was still in progress when its time ran out, and tells with a
// failure how long a refusal was waited on.
func (r *endpointRun) noteTimeouts(c *Cluster) {
	result := c.result
	inProgress, refused := r.run.Timeouts()
	switch {
	case result.BadInput != nil:
	case inProgress != "":
		result.Undecided = fmt.Errorf("%s. If it is only slow, raise the call timeout (--call-timeout); "+
			"if not, the operation is stuck in the driver", inProgress)
		// What was wrong before the end stands: the user's own checks, and the others once the trace is judged again.
		result.Findings = slices.DeleteFunc(result.Findings, func(f trace.Finding) bool {
			return !slices.ContainsFunc(c.checks, func(check userCheck) bool { return check.name == f.Check && check.broken })
		})
		result.Failures, c.gaveUp, c.audited = nil, nil, false
	case refused != "":
		remark := fmt.Sprintf("\n(%s; --call-timeout raises that)", refused)
		if last := len(result.Failures) - 1; last >= 0 {
			result.Failures[last] += remark
		}
		for message := range c.chains {
			c.chains[message] += remark
		}
	}
}

// judgeCleanUp gives the error of a clean-up if the driver is to blame for it. Endpoint.Left lists what is left either way.
func (r *endpointRun) judgeCleanUp(c *Cluster, err error) error {
	if !errors.Is(err, remote.ErrInProgress) {
		return err
	}
	c.result.Undecided = cmp.Or(c.result.Undecided, err)
	return nil
}
