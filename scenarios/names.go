package scenarios

import (
	"fmt"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/apiserver"
	"github.com/csisim/csisim/sim/trace"
)

var apiVerbs = names.APIVerbs

var csiMethods = func() (names []string) {
	for _, service := range []grpc.ServiceDesc{csi.Identity_ServiceDesc, csi.Controller_ServiceDesc, csi.Node_ServiceDesc} {
		for _, method := range service.Methods {
			names = append(names, method.MethodName)
		}
	}
	return names
}()

// kindsOfVerb gives the kinds of step that a verb can stand for. Drivers name their pause
// points freely, so any other verb is one of those.
func kindsOfVerb(word string) []trace.Kind {
	switch {
	case hasWildcard(word):
		return []trace.Kind{trace.APIRequest, trace.CSIRequest, trace.Watch}
	case slices.Contains(apiVerbs, word):
		return []trace.Kind{trace.APIRequest}
	case slices.Contains(csiMethods, word):
		return []trace.Kind{trace.CSIRequest}
	case word == names.WatchVerb:
		return []trace.Kind{trace.Watch}
	case slices.Contains(names.ProcessVerbs, word):
		return []trace.Kind{trace.Kind(word)}
	}
	return []trace.Kind{trace.Pause}
}

func hasWildcard(word string) bool { return strings.ContainsAny(word, "*?[") }

// selector reads a step's name and checks each word, since a misspelt one would match nothing.
func (c *Cluster) selector(text string) trace.Selector {
	c.up()
	selector, err := trace.ParseSelector(text)
	c.must(err)
	// A saved failure may name a process of a node that is added later.
	if !hasWildcard(selector.Process) && selector.Process != sim.User && c.recorded == "" {
		c.checkProcess(selector.Process)
	}
	_, role, _ := strings.Cut(selector.Process, "/")
	isDriver := strings.HasPrefix(selector.Process, "driver") || strings.HasPrefix(role, "driver") || hasWildcard(selector.Process)
	switch kind := kindsOfVerb(selector.Verb)[0]; {
	case kind == trace.Pause && !isDriver:
		c.misspeltf("unknown verb %q%s", selector.Verb, suggest.DidYouMean(selector.Verb, slices.Concat(apiVerbs, csiMethods, []string{"watch"})))
	case kind == trace.CSIRequest && isDriver && !hasWildcard(selector.Process):
		c.misspeltf("a CSI call is named by its caller, as in \"provisioner CreateVolume\", not by %s", selector.Process)
	case selector.Reply && kind != trace.APIRequest && kind != trace.CSIRequest:
		c.misspeltf("%s has no reply", selector.Verb)
	}
	if kind := selector.Object.Kind; kind != "" && kind != "volume" && kind != "snapshot" && !hasWildcard(kind) {
		resource, err := c.resource(kind)
		switch {
		case err == nil:
			selector.Object.Kind = resource.Short
		case c.recorded == "":
			// Only a saved failure may name a kind that is defined later.
			c.misspeltf("%w", err)
		}
	}
	return selector
}

// spell checks a reference, and gives it with the trace's name for its kind.
func (c *Cluster) spell(reference string) string {
	resource, _, err := c.find(reference)
	c.must(err)
	if _, rest, named := strings.Cut(reference, "/"); named {
		return resource.Short + "/" + rest
	}
	return resource.Short
}

func (c *Cluster) resource(kind string) (*apiserver.Resource, error) {
	server := c.api().Server()
	if resource, ok := server.Lookup(kind); ok {
		return resource, nil
	}
	var names []string
	for _, resource := range server.Resources() {
		names = append(names, resource.Short, strings.ToLower(resource.Kind), resource.Resource)
	}
	return nil, fmt.Errorf("unknown kind %q%s", kind, suggest.DidYouMean(kind, names))
}

// Processes lists the cluster's processes, whether or not they are running.
func (c *Cluster) Processes() []string { return c.up().Processes() }

// Rejectf ends the run as bad input, which is neither a pass nor a failure. The assertions use it
// for a name that cannot occur.
func (c *Cluster) Rejectf(format string, args ...any) { c.rejectf(format, args...) }
