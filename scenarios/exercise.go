package scenarios

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/sim/explore"
	"github.com/csisim/csisim/sim/trace"
)

// noteLook records that a scenario in Go has read the cluster's state, which it does to assert something.
// A script's commands read it for other reasons too.
func (c *Cluster) noteLook() {
	if c.line == "" && !c.acting {
		c.asserted = true
	}
}

// anyVolume is what a scenario must exercise if it has brought no driver and no controller.
const anyVolume = "a volume"

// exercised counts 1 for each thing of the user's that this run made do something, and 0 for each other.
// A scenario with expectations of its own may be about something not happening, and so needs less.
func (c *Cluster) exercised() map[string]int {
	called, asked, wrote := map[string]bool{}, map[string]bool{}, map[string]bool{}
	bound := false
	for i := range c.result.Trace {
		step := &c.result.Trace[i]
		switch {
		case step.Kind == trace.CSIRequest && step.Object.Kind != "":
			called[step.Peer] = true
		case step.Kind == trace.APIRequest:
			asked[step.Process] = true
			wrote[step.Process] = wrote[step.Process] || len(step.Changes) > 0 && step.Object.Kind != "lease"
		}
		bound = bound || slices.ContainsFunc(step.Changes, bindsClaim)
	}
	counts := map[string]int{}
	note := func(what string, exercised bool) {
		counts[what] = 0
		if exercised {
			counts[what] = 1
		}
	}
	for _, d := range c.drivers {
		if d.mock == nil {
			note("the driver "+d.name, c.asserted && c.endpoint == nil || c.wasCalled(d, called))
		}
	}
	for _, each := range c.controllers {
		note("the controller "+each.name, wrote[each.name] || c.asserted && asked[each.name])
	}
	if len(counts) == 0 {
		note(anyVolume, c.asserted || bound || len(called) > 0)
	}
	return counts
}

func bindsClaim(change trace.Change) bool {
	claim, ok := change.After.(*corev1.PersistentVolumeClaim)
	return ok && claim.Status.Phase == corev1.ClaimBound
}

// wasCalled leaves out calls to the stand-in for a Node service that the driver lacks.
func (c *Cluster) wasCalled(d *installedDriver, called map[string]bool) bool {
	for index := range c.podsOf(d) {
		if called[replicaName(d.controllerProcess(), index)] {
			return true
		}
	}
	for process := range called {
		if d.HasNode() && strings.HasPrefix(process, d.nodeProcess("")) {
			return true
		}
	}
	return false
}

// unexercised says why a run in which nothing went wrong is still no pass, if it is not.
func (c *Cluster) unexercised() error {
	if c.dump != nil && !c.asserted {
		return errors.New("a dump is explained, not judged: the checks need a cluster's history")
	}
	if len(c.doubts) > 0 {
		return errors.New(strings.Join(c.doubts, "\n"))
	}
	counts := c.exercised()
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		switch {
		// A saved failure is cut down to what went wrong, which may come before any volume.
		case counts[what] > 0 || c.recorded != "":
		case what == anyVolume:
			return errors.New("nothing was tested: no claim was bound, no driver was called for a volume, and nothing was expected")
		default:
			return fmt.Errorf("nothing in this run exercised %s", what)
		}
	}
	return nil
}

// coverage is what this run adds to the report of a search.
func (c *Cluster) coverage() explore.Coverage {
	return explore.Coverage{
		Judged: c.judgement.Judged, NotChecked: c.judgement.NotChecked,
		Exercised: c.exercised(), NotSimulated: c.result.NotSimulated, Doubts: c.doubts,
	}
}
