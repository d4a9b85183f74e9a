package script

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/suggest"
)

var nodeCommands = []command{{
	name: "node", arguments: "add|stop|start|restart|delete|replace NAME", min: 2, max: 2, noteOutage: Outages.node,
	method: "`AddNode`, `StopNode`, `StartNode`, `DeleteNode`",
	help: "Acts on a machine. `stop` cuts its power: kubelet, plugins, containers and mounts are gone, its volumes stay attached, " +
		"and the control plane notices after 50 seconds. `delete` destroys it, which detaches its volumes, and deletes its Node. " +
		"`restart` is stop and start; `replace` is delete and add.",
	define: func(*pflag.FlagSet) compiler { return compileNode },
}, {
	name: "cordon", arguments: "NODE", min: 1, max: 1, method: "`Patch`",
	help: "Keeps new pods off a node.", define: defineCordon(true),
}, {
	name: "uncordon", arguments: "NODE", min: 1, max: 1, method: "`Patch`",
	help: "Lets new pods onto a node again.", define: defineCordon(false),
}, {
	name: "taint", arguments: "node/NAME KEY[=VALUE]:EFFECT|KEY-", min: 2, max: 3, method: "`Taint`, `Untaint`",
	help: "Sets or removes a taint.", define: func(*pflag.FlagSet) compiler { return compileTaint },
}, {
	name: "scale", arguments: "OBJECT --replicas N", min: 1, max: 2, method: "`Patch`",
	help: "Sets the size of a StatefulSet or Deployment.",
	define: func(flags *pflag.FlagSet) compiler {
		read, replicas := defineReferences(flags), flags.Int("replicas", -1, "the number of pods")
		return func(_ *Script, arguments []string) (cluster.Scenario, error) {
			references, err := read(arguments)
			if *replicas < 0 {
				err = errors.New("scale needs --replicas N")
			}
			patch := fmt.Sprintf(`{"spec": {"replicas": %d}}`, *replicas)
			return eachReference(references, func(c *cluster.Cluster, reference string) { c.Patch(reference, types.MergePatchType, patch, "scale") }), err
		}
	},
}}

func compileNode(_ *Script, arguments []string) (cluster.Scenario, error) {
	type method = func(*cluster.Cluster, string)
	verbs := map[string][]method{
		"add": {(*cluster.Cluster).AddNode}, "stop": {(*cluster.Cluster).StopNode}, "start": {(*cluster.Cluster).StartNode}, "delete": {(*cluster.Cluster).DeleteNode},
		"restart": {(*cluster.Cluster).StopNode, (*cluster.Cluster).StartNode}, "replace": {(*cluster.Cluster).DeleteNode, (*cluster.Cluster).AddNode},
	}
	methods, ok := verbs[arguments[0]]
	if !ok {
		names := slices.Sorted(maps.Keys(verbs))
		return nil, fmt.Errorf("a node cannot %q%s; it can %s", arguments[0], suggest.DidYouMean(arguments[0], names), strings.Join(names, ", "))
	}
	return func(c *cluster.Cluster) {
		for _, method := range methods {
			method(c, arguments[1])
		}
	}, nil
}

func defineCordon(unschedulable bool) func(*pflag.FlagSet) compiler {
	return simply(func(c *cluster.Cluster, arguments []string) {
		c.Patch("node/"+strings.TrimPrefix(arguments[0], "node/"), types.MergePatchType, fmt.Sprintf(`{"spec": {"unschedulable": %t}}`, unschedulable))
	})
}

func compileTaint(_ *Script, arguments []string) (cluster.Scenario, error) {
	node, text := arguments[len(arguments)-2], arguments[len(arguments)-1]
	node = node[strings.LastIndex(node, "/")+1:]
	pair, effect, hasEffect := strings.Cut(strings.TrimSuffix(text, "-"), ":")
	key, value, _ := strings.Cut(pair, "=")
	switch {
	case strings.HasSuffix(text, "-"):
		return func(c *cluster.Cluster) { c.Untaint(node, key) }, nil
	case !hasEffect:
		return nil, fmt.Errorf("%q is not a taint: want KEY[=VALUE]:EFFECT, as in node.kubernetes.io/out-of-service:NoExecute", text)
	}
	return func(c *cluster.Cluster) {
		c.Taint(node, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}, nil
}
