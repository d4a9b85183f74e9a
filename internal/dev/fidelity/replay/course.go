package replay

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/internal/dev/fidelity/plane"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// course is a simulated run, cut into stages for a real cluster to follow.
type course struct {
	name string
	// marker is in the name of everything that belongs to the course, if it shares its cluster.
	marker string
	nodes  []string
	// sidecars are those that the run needed, each named as its first replica.
	sidecars []string
	// setup is what the simulated cluster starts with, such as its CSIDrivers.
	setup  []write
	stages []*stage
}

// stage is some writes of the user's, and the state in which the simulator then came to rest.
type stage struct {
	writes []write
	// added are the volumes and snapshots that were put into a backend for pre-provisioned objects.
	added []trace.Effect
	facts compare.Facts
	// placed holds the node of each pod, by its shared name.
	placed map[string]string
	// took is the virtual time until the last change.
	took time.Duration
}

// chart runs a scenario that settles between its writes, or else not at all.
func chart(name, marker string, scenario func(*cluster.Cluster)) (*course, error) {
	result := cluster.Play(cluster.Config{}, scenario)
	if !result.Passed() {
		return nil, fmt.Errorf("%s failed in the simulator: %s%w", name, strings.Join(result.Failures, "\n"),
			cmp.Or(result.BadInput, result.Undecided, errors.New("")))
	}
	c, seen, stored, down := &course{name: name, marker: marker}, newView(), backend{}, map[string]bool{}
	current, began, reacted := &stage{placed: map[string]string{}}, time.Duration(0), false
	closeStage := func() {
		current.facts = seen.facts(marker, stored)
		c.stages, current = append(c.stages, current), &stage{placed: map[string]string{}}
	}
	for _, step := range result.Trace {
		byUser := step.Process == sim.User && step.Kind == trace.APIRequest
		// A process that exits by itself also starts by itself.
		switched := step.Kind == trace.Crash && step.Fault || step.Kind == trace.Start && down[step.Process]
		if switched || byUser && !step.Setup {
			if reacted {
				closeStage()
			}
			began, reacted = step.Time, false
		} else if !step.Setup && step.Kind != trace.Note {
			reacted = true
		}
		if switched {
			down[step.Process] = step.Kind == trace.Crash
			current.writes = append(current.writes, write{process: step.Process, method: step.Verb, summary: step.Verb + " " + step.Process})
		} else if step.Kind == trace.Start && plane.IsSidecar(path.Base(step.Process)) && !slices.Contains(c.sidecars, step.Process) {
			c.sidecars = append(c.sidecars, step.Process)
		}
		for _, change := range step.Changes {
			if step.Setup && change.Object.Kind == "node" && change.Before == nil {
				c.nodes = append(c.nodes, change.Object.Name)
			} else if byUser {
				w, err := newWrite(step.Verb, change, seen.names)
				if err != nil {
					return nil, fmt.Errorf("%s, step %d: %w", name, step.N, err)
				}
				if step.Setup {
					c.setup = append(c.setup, w)
				} else {
					current.writes = append(current.writes, w)
				}
			}
			seen.object(change.Object, change.After)
			if pod, ok := change.After.(*corev1.Pod); ok && pod.Spec.NodeName != "" {
				current.placed[seen.shared(change.Object.String())] = pod.Spec.NodeName
			}
			if !step.Setup && compared[change.Object.Kind] != nil && (change.Before == nil || change.After == nil) {
				current.took = step.Time - began
			}
		}
		for _, effect := range step.Effects {
			// Only what no call made has no name.
			if (effect.Op == trace.Created || effect.Op == trace.SnapshotCut) && effect.Name == "" {
				current.added = append(current.added, effect)
			}
			stored.apply(effect)
		}
		observe(seen, step, result.Trace)
	}
	closeStage()
	return c, nil
}

// observe records a step's Events and calls.
func observe(seen *view, step trace.Step, steps trace.Trace) {
	for _, event := range step.Events {
		if !strings.HasPrefix(event.Process, "kubelet") {
			seen.event(event.Object, event.Type, event.Reason)
		}
	}
	for _, served := range step.Served {
		code := "OK"
		if served.Failure != nil {
			code = served.Failure.Code
		}
		seen.call(steps[served.Call-1].Request, served.Response, code)
	}
}
