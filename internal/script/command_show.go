package script

import (
	"cmp"

	"github.com/spf13/pflag"

	"github.com/csisim/csisim/internal/cluster"
)

var getCommand = command{
	name: "get", arguments: "OBJECT...", min: 1, max: many, method: "`Show`", readOnly: true,
	help: "Puts kubectl's table of objects into the story. Commas join kinds, as in `get pvc,pv`. As with kubectl, `all` is pods, services and workloads. " +
		"An object that is missing is told, and is no error.",
	define: func(flags *pflag.FlagSet) compiler {
		read := defineQuery(flags)
		output := flags.StringP("output", "o", "", "wide or yaml")
		return func(_ *Script, arguments []string) (cluster.Scenario, error) {
			q, err := read(arguments)
			return func(c *cluster.Cluster) { c.ShowQuery(q, *output) }, cmp.Or(err, cluster.CheckOutput(*output))
		}
	},
}

var describeCommand = command{
	name: "describe", arguments: "OBJECT...", min: 1, max: many, method: "`Describe`", readOnly: true,
	help: "Puts objects and their Events into the story, as kubectl describe shows them.",
	define: func(flags *pflag.FlagSet) compiler {
		read := defineQuery(flags)
		return func(_ *Script, arguments []string) (cluster.Scenario, error) {
			q, err := read(arguments)
			return func(c *cluster.Cluster) { c.DescribeQuery(q) }, err
		}
	},
}

func defineQuery(flags *pflag.FlagSet) func([]string) (cluster.Query, error) {
	namespace := flags.StringP("namespace", "n", "", "the objects' namespace")
	all := flags.BoolP("all-namespaces", "A", false, "look in every namespace")
	return func(arguments []string) (cluster.Query, error) {
		if *all {
			return cluster.ParseQuery(arguments, "*")
		}
		return cluster.ParseQuery(arguments, *namespace)
	}
}

var whyCommand = command{
	name: "why", arguments: "OBJECT...", min: 1, max: many, method: "`Why`", readOnly: true,
	help: "Puts into the story the [chain of causes](why.md) that keeps an object where it is. It takes no step.",
	define: func(flags *pflag.FlagSet) compiler {
		read := defineReferences(flags)
		return func(_ *Script, arguments []string) (cluster.Scenario, error) {
			references, err := read(arguments)
			return eachReference(references, func(c *cluster.Cluster, reference string) {
				// Nobody reads the runs of a search.
				c.Canonical(reference)
				if c.Caller() == cluster.PlainScenario {
					c.World.Note("why", reference+"\n"+c.Why(reference))
				}
			}), err
		}
	},
}
