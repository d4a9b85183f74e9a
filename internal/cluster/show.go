package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/csisim/csisim/internal/describe"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/apiserver"
	"github.com/csisim/csisim/sim/trace"
)

// Query is the objects that get or describe is asked about.
type Query struct {
	text string
	// refs have a namespace only if they were written with one.
	refs []trace.Ref
	// namespace is that of the other refs, or * for all.
	namespace string
}

// kindsInAll are those of kubectl get all, which has no storage.
var kindsInAll = []string{"pod", "service", "daemonset", "deployment", "replicaset", "statefulset", "cronjob", "job"}

// ParseQuery reads KIND/NAME... or KIND[,KIND...] [NAME...].
func ParseQuery(arguments []string, namespace string) (Query, error) {
	q := Query{text: strings.Join(strings.Fields(strings.Join(arguments, " ")), " "), namespace: cmp.Or(namespace, metav1.NamespaceDefault)}
	references := arguments
	if !strings.Contains(arguments[0], "/") {
		references = nil
		for kind := range strings.SplitSeq(arguments[0], ",") {
			if len(arguments) == 1 && kind == "all" {
				references = append(references, kindsInAll...)
			} else if len(arguments) == 1 {
				references = append(references, kind)
			}
			for _, name := range arguments[1:] {
				references = append(references, kind+"/"+name)
			}
		}
	}
	for _, reference := range references {
		ref, err := tracedata.ParseRef(reference)
		if err != nil {
			return q, err
		} else if strings.Contains(reference, ",") {
			return q, fmt.Errorf("%q: commas join only kinds, as in pvc,pv; put spaces between objects", reference)
		}
		q.refs = append(q.refs, ref)
	}
	return q, nil
}

// CheckOutput checks the value of get's --output.
func CheckOutput(output string) error {
	if !slices.Contains([]string{"", "wide", "yaml"}, output) {
		return fmt.Errorf("the output is wide or yaml, not %q", output)
	}
	return nil
}

// Show puts kubectl's table of the objects that a reference covers into the story, or the output
// "wide" or "yaml". As with kubectl, a bare kind means the default namespace.
func (c *Cluster) Show(reference string, output ...string) {
	q, err := ParseQuery([]string{reference}, "")
	c.Must(errors.Join(err, CheckOutput(strings.Join(output, ","))))
	c.ShowQuery(q, strings.Join(output, ","))
}

// Describe puts the objects that a reference covers into the story, as kubectl describe shows them.
func (c *Cluster) Describe(reference string) {
	q, err := ParseQuery([]string{reference}, "")
	c.Must(err)
	c.DescribeQuery(q)
}

// answer is copies of the objects of one kind that a query covers.
type answer struct {
	resource      *apiserver.Resource
	objects       []runtime.Object
	anyNamespaces bool
}

// answer also gives what kubectl says of objects that are not there.
func (c *Cluster) answer(q Query) (answers []answer, missing []string) {
	nothing := "No resources found"
	for _, ref := range q.refs {
		resource, err := c.resource(ref.Kind)
		c.Must(err)
		named := ref.Name != "" && !hasWildcard(ref.Name)
		if resource.Namespaced {
			ref.Namespace, ref.Name = cmp.Or(ref.Namespace, q.namespace), cmp.Or(ref.Name, "*")
			if !hasWildcard(ref.Namespace) {
				nothing = "No resources found in " + ref.Namespace + " namespace."
			}
		}
		objects, err := c.Objects(strings.Join(slices.DeleteFunc([]string{ref.Kind, ref.Namespace, ref.Name}, func(s string) bool { return s == "" }), "/"))
		c.Must(err)
		if len(objects) == 0 && named {
			missing = append(missing, fmt.Sprintf("Error from server (NotFound): %s %q not found", resource.GroupResource(), ref.Name))
		}
		for i, object := range objects {
			// Nothing shows a Secret's values, and describe gives their true sizes.
			if _, secret := object.(*corev1.Secret); !secret {
				object = c.World.Credentials().Object(object)
				objects[i] = object
			}
			object.GetObjectKind().SetGroupVersionKind(resource.GroupVersion().WithKind(resource.Kind))
			object.(metav1.Object).SetManagedFields(nil)
		}
		if len(answers) == 0 || answers[len(answers)-1].resource != resource {
			answers = append(answers, answer{resource: resource})
		}
		last := &answers[len(answers)-1]
		last.objects, last.anyNamespaces = append(last.objects, objects...), last.anyNamespaces || hasWildcard(ref.Namespace)
	}
	if len(missing) == 0 && !slices.ContainsFunc(answers, func(a answer) bool { return len(a.objects) > 0 }) {
		missing = []string{nothing}
	}
	return answers, missing
}

// ShowQuery puts the answer of kubectl get into the story.
func (c *Cluster) ShowQuery(q Query, output string) {
	answers, missing := c.answer(q)
	var parts []string
	separator := "\n\n"
	for _, a := range answers {
		if output == "yaml" {
			separator = "\n---\n"
			for _, object := range a.objects {
				parts = append(parts, c.asYAML(a.resource, object))
			}
		} else if len(a.objects) > 0 {
			for _, object := range a.objects {
				c.correctAge(object.(metav1.Object))
			}
			columns := describe.Columns{Wide: output == "wide", Namespace: a.anyNamespaces}
			if len(answers) > 1 {
				columns.Prefix = strings.TrimSuffix(strings.ToLower(a.resource.Kind)+"."+a.resource.Group, ".") + "/"
			}
			parts = append(parts, describe.Table(a.resource.Table(a.objects, c.dateForAges()), columns))
		}
	}
	c.noteAnswer("get", q, strings.Join(parts, separator), missing)
}

func (c *Cluster) asYAML(resource *apiserver.Resource, object runtime.Object) string {
	if _, secret := object.(*corev1.Secret); secret {
		return "# " + RefTo(resource, object).String() + " is not shown"
	}
	text, err := yaml.Marshal(object)
	c.Must(err)
	return strings.TrimSpace(string(text))
}

// DescribeQuery puts the answer of kubectl describe into the story.
func (c *Cluster) DescribeQuery(q Query) {
	answers, missing := c.answer(q)
	cluster := describe.Cluster{Now: c.dateForAges(), Pods: stored[*corev1.Pod](c, names.Pod), Events: stored[*corev1.Event](c, names.Event)}
	var parts []string
	for _, a := range answers {
		for _, object := range a.objects {
			parts = append(parts, cluster.Object(object))
		}
	}
	c.noteAnswer("describe", q, strings.Join(parts, "\n\n\n"), missing)
}

func stored[Object runtime.Object](c *Cluster, kind string) (typed []Object) {
	_, objects, err := c.find(kind)
	c.Must(err)
	for _, object := range objects {
		typed = append(typed, object.(Object))
	}
	return typed
}

func (c *Cluster) noteAnswer(verb string, q Query, text string, missing []string) {
	c.World.Note(verb, q.text+"\n"+strings.TrimSpace(text+"\n"+strings.Join(missing, "\n")))
}
