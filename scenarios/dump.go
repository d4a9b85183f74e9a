package scenarios

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/why"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/apiserver"
	"github.com/csisim/csisim/sim/trace"
)

// A dump is another cluster's objects, as kubectl get printed them. They go into the store as they
// are, and no process starts until the scenario needs one.

const noSearchInDump = "this is a dump of a cluster, which the checks cannot judge without its history; use csisim run or csisim play"

type dump struct {
	why.Dump
	// taken is the latest time that an object was created or deleted, or an Event seen.
	taken time.Time
}

// still reports whether the cluster is a dump on which nothing has run.
func (c *Cluster) still() bool { return c.dump != nil && !c.started }

// api is up for those who need only the API server.
func (c *Cluster) api() *sim.World {
	if c.still() {
		return c.world
	}
	return c.up()
}

// today is the time up to which ages are counted.
func (c *Cluster) today() time.Time {
	now := trace.Epoch.Add(c.world.Now())
	if c.dump != nil && c.dump.taken.After(now) {
		return c.dump.taken.Add(c.world.Now())
	}
	return now
}

// redate lets an object that was made after a dump, on the virtual clock, show its true age beside the dump's.
func (c *Cluster) redate(object metav1.Object) {
	now := trace.Epoch.Add(c.world.Now())
	if made := object.GetCreationTimestamp(); c.dump != nil && !made.IsZero() && !made.After(now) {
		object.SetCreationTimestamp(metav1.NewTime(made.Add(c.today().Sub(now))))
	}
}

// judgeTrace runs the built-in checks. They follow each volume from its creation, and so have nothing to say of a dump.
func (c *Cluster) judgeTrace(steps trace.Trace, atRest bool) assertions.Judgement {
	if c.dump != nil {
		return assertions.Judgement{}
	}
	return assertions.Judge(steps, atRest)
}

func (c *Cluster) auditTrace(steps trace.Trace, atRest bool) []trace.Finding {
	return c.judgeTrace(steps, atRest).Findings
}

// loadDump stores the objects that are a dump, and gives those that are left to apply.
func (c *Cluster) loadDump(objects []manifest.Object) (rest []manifest.Object) {
	// A saved failure repeats writes, whatever they held.
	if c.recorded != "" || !manifest.IsDump(objects) {
		return objects
	}
	switch file := objects[0].File; {
	case c.endpoint != nil:
		c.rejectAt(file, "a dump cannot go with a driver on a socket, which would be told to detach and delete the dump's real volumes")
	case c.started:
		c.world.Note("warning", file+": the cluster has started, so these are new objects without their status; to load a dump as it is, apply it first")
		return objects
	case c.follower != nil:
		c.rejectAt(file, noSearchInDump)
	case c.dump == nil:
		c.notSimulated("what happened before the dump, without which the built-in checks judge nothing")
		c.dump = &dump{Dump: why.Dump{Kinds: map[string]bool{}, Namespaces: map[string]bool{}}}
	}
	objects = slices.Clone(objects)
	slices.SortStableFunc(objects, func(a, b manifest.Object) int { return restoreRank(a) - restoreRank(b) })
	var unknown error
	loaded := 0
	for _, object := range objects {
		kind := object.GetObjectKind().GroupVersionKind()
		if _, served := c.world.Server().ResourceForKind(kind); !served {
			c.noteUnsimulated(object.Object)
			continue
		}
		resource, request := c.locate(object)
		c.addNamespace(request.Namespace)
		// Only a write keeps a Secret's values out of the trace.
		if !object.WasStored() || isSecret(object) {
			rest = append(rest, object)
			continue
		}
		if err := c.world.Server().Restore(resource, request.Namespace, object.Object); err != nil {
			c.rejectAt(fmt.Sprintf("%s:%d", object.File, object.Line), "%w", err)
		}
		c.dump.note(resource.Short, request.Namespace, object.Object.(metav1.Object))
		loaded, unknown = loaded+1, cmp.Or(unknown, object.Unknown)
	}
	c.Say(c.dump.introduce(loaded))
	if unknown != nil {
		c.world.Note("warning", unknown.Error()+": such fields are left out")
	}
	return rest
}

// restoreRank puts definitions before their objects, and namespaces before theirs.
func restoreRank(object manifest.Object) int {
	if kind := object.GetObjectKind().GroupVersionKind().Kind; kind == "CustomResourceDefinition" || kind == "Namespace" {
		return 0
	}
	return 1
}

// addNamespace makes a namespace that a dump takes for granted. If it cannot, it is there or its name is bad.
func (c *Cluster) addNamespace(name string) {
	namespaces, _ := c.world.Server().Lookup("namespace")
	if name != "" && c.world.Server().Object(namespaces, "", name) == nil {
		c.world.Server().Do(apiserver.Request{
			Verb: apiserver.Create, Resource: namespaces.GroupVersionResource, Object: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}},
		})
	}
}

func (d *dump) note(kind, namespace string, object metav1.Object) {
	d.Kinds[kind] = true
	seen := object.GetCreationTimestamp().Time
	if event, ok := object.(*corev1.Event); !ok {
		d.Namespaces[namespace] = true
	} else if event.LastTimestamp.After(seen) {
		seen = event.LastTimestamp.Time
	}
	if deleted := object.GetDeletionTimestamp(); deleted != nil && deleted.After(seen) {
		seen = deleted.Time
	}
	if seen.After(d.taken) {
		d.taken = seen
	}
}

func (d *dump) introduce(loaded int) string {
	text := fmt.Sprintf("This is a dump of a cluster. Its objects, %d in all, are loaded as they are. Nothing is running, and the checks do not judge it.", loaded)
	var lacking []string
	for _, kind := range []string{"pvc", "pv", "pod", "va", "node", "sc", "event"} {
		if !d.Kinds[kind] {
			lacking = append(lacking, strings.Replace(kind, "va", "volumeattachment", 1))
		}
	}
	if len(lacking) > 0 {
		text += " If the cluster has any " + strings.Join(lacking, ",") + ", dump those too: a cause may lie there."
	}
	return text
}

// explainDump is all that is done with a dump that has no script.
func (c *Cluster) explainDump(objects []manifest.Object) {
	c.apply(objects)
	if summary := c.explainer().Summary(); summary != "" {
		c.world.Note("why", "whatever is stuck\n"+summary)
	} else {
		c.Say("Nothing in it is stuck.")
	}
}
