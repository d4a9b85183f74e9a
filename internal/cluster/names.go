package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/apiserver"
	"github.com/csisim/csisim/sim/trace"
)

// kindsOfVerb gives the kinds of step that a verb can stand for. Drivers name their pause
// points freely, so any other verb is one of those.
func kindsOfVerb(word string) []trace.Kind {
	switch {
	case hasWildcard(word):
		return []trace.Kind{trace.APIRequest, trace.CSIRequest, trace.Watch}
	case slices.Contains(names.APIVerbs, word):
		return []trace.Kind{trace.APIRequest}
	case slices.Contains(names.CSIMethods, word):
		return []trace.Kind{trace.CSIRequest}
	case word == names.WatchVerb:
		return []trace.Kind{trace.Watch}
	case slices.Contains(names.ProcessVerbs, word):
		return []trace.Kind{trace.Kind(word)}
	}
	return []trace.Kind{trace.Pause}
}

func hasWildcard(word string) bool { return strings.ContainsAny(word, "*?[") }

// Selector reads a step's name and checks each word, since a misspelt one would match nothing.
func (c *Cluster) Selector(text string) tracedata.Selector {
	c.Up()
	selector, err := tracedata.ParseSelector(text)
	c.Must(err)
	// A saved failure may name a process of a node that is added later.
	if !hasWildcard(selector.Process) && selector.Process != sim.User && c.SavedWith == "" {
		c.CheckProcess(selector.Process)
	}
	isDriver := names.RoleOf(selector.Process) == names.Driver || hasWildcard(selector.Process)
	switch kind := kindsOfVerb(selector.Verb)[0]; {
	case kind == trace.Pause && !isDriver:
		c.Invalidf("unknown verb %q%s", selector.Verb, suggest.DidYouMean(selector.Verb, slices.Concat(names.APIVerbs, names.CSIMethods, []string{names.WatchVerb})))
	case kind == trace.CSIRequest && isDriver && !hasWildcard(selector.Process):
		c.Invalidf("a CSI call is named by its caller, as in \"provisioner CreateVolume\", not by %s", selector.Process)
	case selector.Reply && kind != trace.APIRequest && kind != trace.CSIRequest:
		c.Invalidf("%s has no reply", selector.Verb)
	}
	if kind := selector.Object.Kind; kind != "" && kind != names.Volume && kind != names.Snapshot && !hasWildcard(kind) {
		resource, err := c.resource(kind)
		switch {
		case err == nil:
			selector.Object.Kind = resource.Short
		case c.SavedWith == "":
			// Only a saved failure may name a kind that is defined later.
			c.Invalidf("%w", err)
		}
	}
	return selector
}

// Canonical checks a reference, and gives it with the trace's name for its kind.
func (c *Cluster) Canonical(reference string) string {
	resource, _, err := c.find(reference)
	c.Must(err)
	if _, rest, named := strings.Cut(reference, "/"); named {
		return resource.Short + "/" + rest
	}
	return resource.Short
}

func (c *Cluster) resource(kind string) (*apiserver.Resource, error) {
	server := c.API().Server()
	if resource, ok := server.Lookup(kind); ok {
		return resource, nil
	}
	var known []string
	for _, resource := range server.Resources() {
		known = append(known, resource.Short, strings.ToLower(resource.Kind), resource.Resource)
	}
	return nil, fmt.Errorf("unknown kind %q%s", kind, suggest.DidYouMean(kind, known))
}

// Processes lists the cluster's processes, whether or not they are running.
func (c *Cluster) Processes() []string { return c.Up().Processes() }
