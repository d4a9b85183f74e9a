package script

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/tracedata"
)

var objectCommands = []command{{
	name: "apply", arguments: "FILE...", max: many, method: "`ApplyFile`, `Apply`, `ApplyFitted`", files: filesInFlagAndArguments,
	help: "Creates or updates the objects of a manifest, which is a file in the script or next to it. " +
		"A [dump](inputs.md#dumps) that comes before the cluster has started is loaded as it is. " +
		"With `--fit`, the cluster first gets the classes, drivers and nodes that [bare manifests](manifests.md) would get.",
	define: defineApply,
}, {
	name: "delete", arguments: "OBJECT...", max: many, method: "`Delete`, `DeleteFile`", files: filesInFlag,
	help:   "Deletes objects. Unlike kubectl, it does not wait until they are removed.",
	define: defineDelete,
}, {
	name: "patch", arguments: "OBJECT -p PATCH", min: 1, max: 2, method: "`Patch`", strip: stripPatch,
	help: "Changes an object with a patch in JSON or YAML.",
	define: func(flags *pflag.FlagSet) compiler {
		read := defineReferences(flags)
		patch := flags.StringP("patch", "p", "", "the patch")
		kind := flags.String("type", "strategic", "strategic, merge or json")
		subresource := flags.String("subresource", "", "set to status to patch the status")
		return func(_ *Script, arguments []string) (cluster.Scenario, error) {
			references, err := read(arguments)
			patchType, ok := cluster.PatchTypes[*kind]
			switch {
			case !ok:
				err = fmt.Errorf("--type is strategic, merge or json, not %q", *kind)
			case *patch == "":
				err = errors.New("patch needs -p PATCH")
			// The word is not quoted, since it may be the end of a Secret's patch.
			case strings.ContainsAny(arguments[len(arguments)-1], "}"):
				err = errors.New("the patch has a space in it; put it in single quotes")
			}
			return eachReference(references, func(c *cluster.Cluster, reference string) { c.Patch(reference, patchType, *patch, *subresource) }), err
		}
	},
}, {
	name: "label", arguments: "OBJECT KEY=VALUE|KEY-...", min: 2, max: many, method: "`Patch`",
	help: "Sets or removes labels.", define: defineMetadata("labels"), strip: stripMetadata,
}, {
	name: "annotate", arguments: "OBJECT KEY=VALUE|KEY-...", min: 2, max: many, method: "`Patch`",
	help: "Sets or removes annotations.", define: defineMetadata("annotations"), strip: stripMetadata,
}, getCommand, describeCommand}

func defineApply(flags *pflag.FlagSet) compiler {
	files := flags.StringArrayP("filename", "f", nil, "the same as an argument")
	fits := flags.Bool("fit", false, "fit the cluster to the manifests")
	var overrides FitFlags
	overrides.Define(flags)
	return func(s *Script, arguments []string) (cluster.Scenario, error) {
		objects, err := s.allManifests(append(*files, arguments...))
		switch words := overrides.Words(); {
		case err != nil:
			return nil, err
		case len(objects) == 0:
			return nil, errors.New("usage: apply FILE")
		case !*fits && words != nil:
			return nil, fmt.Errorf("apply: %s needs --fit", words[0])
		case !*fits:
			return func(c *cluster.Cluster) { c.ApplyObjects(objects) }, nil
		}
		options, err := overrides.options()
		return func(c *cluster.Cluster) {
			c.ApplyManifests(objects, options)
			c.SayAssumptions()
		}, err
	}
}

// maxMentions bounds a script that names a large file again and again.
const maxMentions = 1_000_000

func (s *Script) allManifests(files []string) ([]manifest.Object, error) {
	var all []manifest.Object
	for _, file := range files {
		objects, err := s.Manifests(file)
		if err != nil {
			return nil, err
		}
		s.mentions += len(objects)
		if s.mentions > maxMentions {
			return nil, fmt.Errorf("the script's commands apply or delete more objects than the limit of %d", maxMentions)
		}
		all = append(all, objects...)
	}
	return all, nil
}

// defineReferences reads objects in both of kubectl's spellings: KIND/NAME... and KIND NAME...
func defineReferences(flags *pflag.FlagSet) func([]string) ([]string, error) {
	namespace := flags.StringP("namespace", "n", "", "the objects' namespace")
	return func(arguments []string) ([]string, error) {
		var references []string
		for i, argument := range arguments {
			if kind := arguments[0]; len(arguments) > 1 && !strings.Contains(kind, "/") {
				if i == 0 {
					continue
				}
				argument = kind + "/" + argument
			}
			ref, err := tracedata.ParseRef(argument)
			if err != nil {
				return nil, err
			}
			if *namespace != "" && ref.Namespace == "" {
				if ref.Name == "" {
					ref.Name = "*"
				}
				argument = ref.Kind + "/" + *namespace + "/" + ref.Name
			}
			references = append(references, argument)
		}
		return references, nil
	}
}

func eachReference(references []string, run func(*cluster.Cluster, string)) cluster.Scenario {
	return func(c *cluster.Cluster) {
		for _, reference := range references {
			run(c, reference)
		}
	}
}

func defineDelete(flags *pflag.FlagSet) compiler {
	read := defineReferences(flags)
	files := flags.StringArrayP("filename", "f", nil, "delete the objects of a manifest")
	all := flags.Bool("all", false, "delete every object of the kind")
	force := flags.Bool("force", false, "remove a pod at once, without waiting for its kubelet")
	grace := flags.Int64("grace-period", -1, "`seconds` that a pod has to stop; -1 leaves it to the pod")
	cascade := flags.String("cascade", "background", "background, foreground or orphan")
	return func(s *Script, arguments []string) (cluster.Scenario, error) {
		objects, err := s.allManifests(*files)
		if err != nil {
			return nil, err
		}
		references, err := read(arguments)
		policy, ok := map[string]metav1.DeletionPropagation{
			"background": metav1.DeletePropagationBackground, "foreground": metav1.DeletePropagationForeground, "orphan": metav1.DeletePropagationOrphan,
		}[*cascade]
		switch {
		case len(arguments)+len(objects) == 0:
			err = errors.New("usage: delete OBJECT or delete -f FILE")
		case len(arguments) == 1 && !strings.Contains(arguments[0], "/") && !*all:
			err = fmt.Errorf("name what to delete: %[1]s/NAME, %[1]s --all, or -f FILE", arguments[0])
		case !ok:
			err = fmt.Errorf("--cascade is background, foreground or orphan, not %q", *cascade)
		}
		options := metav1.DeleteOptions{PropagationPolicy: &policy}
		if *force {
			options.GracePeriodSeconds = new(max(*grace, 0))
		} else if *grace >= 0 {
			// As in kubectl, only --force makes it zero.
			options.GracePeriodSeconds = new(max(*grace, 1))
		}
		return func(c *cluster.Cluster) {
			c.DeleteObjects(objects, options)
			for _, reference := range references {
				c.Delete(reference, options)
			}
		}, err
	}
}

func defineMetadata(field string) func(*pflag.FlagSet) compiler {
	return func(flags *pflag.FlagSet) compiler {
		read := defineReferences(flags)
		return func(_ *Script, arguments []string) (cluster.Scenario, error) {
			values := map[string]*string{}
			var names []string
			for _, argument := range arguments {
				if key, value, ok := strings.Cut(argument, "="); ok {
					values[key] = &value
				} else if key, ok := strings.CutSuffix(argument, "-"); ok {
					values[key] = nil
				} else {
					names = append(names, argument)
				}
			}
			if len(values) == 0 || len(names) == 0 {
				return nil, errors.New("want an object, and then KEY=VALUE to set or KEY- to remove")
			}
			references, err := read(names)
			if err != nil {
				return nil, err
			}
			patch, err := json.Marshal(map[string]map[string]map[string]*string{"metadata": {field: values}})
			return eachReference(references, func(c *cluster.Cluster, reference string) { c.Patch(reference, types.MergePatchType, string(patch)) }), err
		}
	}
}
