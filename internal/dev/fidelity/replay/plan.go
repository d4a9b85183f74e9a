package replay

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// plan is a simulated run, split into rounds that a real cluster can repeat.
type plan struct {
	name string
	// marker is part of the name of every object of the plan, if the plan shares its cluster with others.
	marker string
	nodes  []string
	// sidecars are those that the run needed, each named as its first replica.
	sidecars []string
	// setup is what the simulated cluster starts with, such as its CSIDrivers.
	setup  []write
	rounds []*round
}

// round is some writes by the user, and the state in which the simulator then settled.
type round struct {
	writes []write
	// added are the volumes and snapshots that were put into a backend for pre-provisioned objects.
	added []trace.Effect
	facts compare.Facts
	// placed holds the node of each pod, by its shared name.
	placed map[string]string
	// took is the virtual time until the last change.
	took time.Duration
}

// makePlan runs a scenario in the simulator. A new round begins at each write by the user that follows a reaction of
// the cluster, so the scenario must either settle between two writes or take no step between them.
func makePlan(name, marker string, scenario func(*cluster.Cluster)) (*plan, error) {
	result := cluster.Play(cluster.Config{}, scenario)
	if !result.Passed() {
		return nil, fmt.Errorf("%s failed in the simulator: %s%w", name, strings.Join(result.Failures, "\n"),
			cmp.Or(result.BadInput, result.Undecided, errors.New("")))
	}
	p, seen, stored, down := &plan{name: name, marker: marker}, newView(), backend{}, map[string]bool{}
	current, began, reacted := &round{placed: map[string]string{}}, time.Duration(0), false
	endRound := func() {
		current.facts = seen.facts(marker, stored)
		p.rounds, current = append(p.rounds, current), &round{placed: map[string]string{}}
	}
	for _, step := range result.Trace {
		byUser := names.RoleOf(step.Process) == names.User && step.Kind == trace.APIRequest
		// Only a crash or a start that the scenario asks for is repeated. A process that exits by itself also restarts
		// by itself.
		crashOrStart := step.Kind == trace.Crash && step.Fault || step.Kind == trace.Start && down[step.Process]
		node, added := strings.CutPrefix(step.Detail, "add ")
		addsNode := added && step.Kind == trace.Note && step.Verb == "node"
		if crashOrStart || addsNode || byUser && !step.Setup {
			if reacted {
				endRound()
			}
			began, reacted = step.Time, false
		} else if !step.Setup && step.Kind != trace.Note {
			reacted = true
		}
		if crashOrStart {
			down[step.Process] = step.Kind == trace.Crash
			current.writes = append(current.writes,
				write{process: step.Process, method: step.Verb, summary: step.Verb + " " + step.Process})
		} else if addsNode {
			current.writes = append(current.writes, write{node: node, summary: "add node " + node})
		} else if step.Kind == trace.Start && isFirstSidecar(step.Process) && !slices.Contains(p.sidecars, step.Process) {
			p.sidecars = append(p.sidecars, step.Process)
		}
		for _, change := range step.Changes {
			if step.Setup && change.Object.Kind == names.Node && change.Before == nil {
				p.nodes = append(p.nodes, change.Object.Name)
			} else if byUser {
				w, err := newWrite(step.Verb, change, seen.aliasTable)
				if err != nil {
					return nil, fmt.Errorf("%s, step %d: %w", name, step.N, err)
				}
				if step.Setup {
					p.setup = append(p.setup, w)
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
			// A volume or snapshot without a name was not made by a CSI call, so the real side's mock must be given it.
			if (effect.Op == trace.Created || effect.Op == trace.SnapshotCut) && effect.Name == "" {
				current.added = append(current.added, effect)
			}
			stored.apply(effect)
		}
		observe(seen, step, result.Trace)
	}
	endRound()
	return p, nil
}

func isFirstSidecar(process string) bool {
	parsed := names.ParseProcess(process)
	return parsed.Role.IsSidecar() && parsed.Replica == 0
}

// observe records a step's Events and calls.
func observe(seen *view, step trace.Step, steps trace.Trace) {
	for _, event := range step.Events {
		seen.event(event.Object, event.Type, event.Reason)
	}
	for _, served := range step.Served {
		code := "OK"
		if served.Failure != nil {
			code = served.Failure.Code
		}
		call := steps[served.Call-1]
		seen.call(names.ParseProcess(call.Process).Node, call.Request, served.Response, code)
	}
}
