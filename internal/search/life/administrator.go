package life

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/sim/trace"
)

// waitLimit outlasts a run's faults, the longest back-off and the slowest resync together.
const waitLimit = 45 * time.Minute

// administrator does one action of a life.
type administrator struct {
	*cluster.Cluster
	// number is the action's place in the life. It keeps the names of new objects apart.
	number  int
	hurried bool
}

// await waits for a condition, which completes a sentence that starts with the object. If it never holds, the scenario
// ends without a teardown, which would remove what is stuck before the checks have seen it.
func (a administrator) await(object trace.Ref, condition string, holds func() bool) {
	came := a.RunUntil(waitLimit, holds)
	if !came {
		a.Abandonf("%s was never %s", object, condition)
	}
}

// awaitOutcome is await for something that the rest of the action can do without.
func (a administrator) awaitOutcome(object trace.Ref, condition string, holds func() bool) {
	if !a.hurried {
		a.await(object, condition, holds)
	}
}

func (a administrator) patch(object trace.Ref, format string, values ...any) {
	a.Patch(object.String(), types.MergePatchType, fmt.Sprintf(format, values...))
}

// reapply creates an object of the manifests again.
func (a administrator) reapply(object manifest.Object) {
	// The first apply has already said that the object's fields were converted.
	object.Outdated = nil
	a.ApplyObjects([]manifest.Object{object})
}

// remove deletes an object, unless it is gone. It returns a condition that holds once that object has been removed,
// even if a controller has made another of its name.
func (a administrator) remove(ref trace.Ref) (removed func() bool) {
	old := get[metav1.Object](a.Cluster, ref)
	if old == nil {
		return func() bool { return true }
	}
	a.Delete(ref.String())
	return func() bool {
		current := get[metav1.Object](a.Cluster, ref)
		return current == nil || current.GetUID() != old.GetUID()
	}
}

// newRef names an object that the action creates.
func (a administrator) newRef(kind, namespace, purpose string) trace.Ref {
	return trace.Ref{Kind: kind, Namespace: namespace, Name: fmt.Sprintf("csisim-%s-%d", purpose, a.number)}
}

// created ends the scenario if the API server has refused a new object. The manifests are not at fault for that.
func (a administrator) created(ref trace.Ref, err error) {
	if err != nil {
		a.Abandonf("%s could not be created: %v", ref, err)
	}
}

// get gives the store's own object, which must not be changed. It is nil if there is none.
func get[Object metav1.Object](c *cluster.Cluster, ref trace.Ref) Object {
	resource, _ := c.World.Server().Lookup(ref.Kind)
	object, _ := c.World.Server().Object(resource, ref.Namespace, ref.Name).(Object)
	return object
}

// list gives the store's own objects of a kind, which must not be changed.
func list[Object metav1.Object](c *cluster.Cluster, kind string) (objects []Object) {
	resource, _ := c.World.Server().Lookup(kind)
	for _, object := range c.World.Server().Objects(resource) {
		objects = append(objects, object.(Object))
	}
	return objects
}

func refTo(kind string, object metav1.Object) trace.Ref {
	return trace.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

func metaOf(ref trace.Ref) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}
}
