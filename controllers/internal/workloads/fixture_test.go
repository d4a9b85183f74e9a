package workloads_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/csisim/csisim/controllers/internal/workloads"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/apiserver"
	"github.com/csisim/csisim/sim/trace"
)

const process = "workloads"

var ctx = context.Background()

// cluster is a world with these controllers alone, started when first needed. The tests play
// scheduler, kubelet and claim protection.
type cluster struct {
	*sim.World
	t         testing.TB
	namespace string
	seen      int
}

func run(t testing.TB, test func(c *cluster)) { runWith(t, nil, test) }

func runWith(t testing.TB, strategy sim.Strategy, test func(c *cluster)) trace.Trace {
	t.Helper()
	c, started := &cluster{t: t, namespace: "default"}, false
	result := sim.Run(sim.Config{Strategy: strategy, OnStep: func(step *trace.Step) {
		if !started && slices.ContainsFunc(step.Changes, workloads.Needed) {
			started = true
			c.StartSoon(process)
		}
	}}, func(w *sim.World) {
		c.World = w
		w.Add(process, workloads.Run)
		test(c)
	})
	assert.NoError(t, result.Undecided)
	assert.Empty(t, result.Leaked)
	return result.Trace
}

func named(name string, owners ...metav1.OwnerReference) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, OwnerReferences: owners}
}

func podSpec() v1.PodSpec { return v1.PodSpec{Containers: []v1.Container{{Name: "app", Image: "one"}}} }

func claimSpec() v1.PersistentVolumeClaimSpec {
	return v1.PersistentVolumeClaimSpec{
		AccessModes: []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
		Resources:   v1.VolumeResourceRequirements{Requests: v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}},
	}
}

func template(app string) (*metav1.LabelSelector, v1.PodTemplateSpec) {
	labels := map[string]string{"app": app}
	return &metav1.LabelSelector{MatchLabels: labels}, v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: podSpec()}
}

func newStatefulSet(replicas int32) *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{ObjectMeta: named("db"), Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, VolumeClaimTemplates: []v1.PersistentVolumeClaim{{ObjectMeta: named("data"), Spec: claimSpec()}},
	}}
	set.Spec.Selector, set.Spec.Template = template("db")
	return set
}

func newDeployment(replicas int32) *appsv1.Deployment {
	deployment := &appsv1.Deployment{ObjectMeta: named("web"), Spec: appsv1.DeploymentSpec{Replicas: &replicas}}
	deployment.Spec.Selector, deployment.Spec.Template = template("web")
	return deployment
}

// do sends a request about "KIND" or "KIND/NAME".
func (c *cluster) do(about string, request apiserver.Request) runtime.Object {
	c.t.Helper()
	kind, name, _ := strings.Cut(about, "/")
	resource, _ := c.Server().Lookup(kind)
	request.Resource, request.Name = resource.GroupVersionResource, name
	if resource.Namespaced {
		request.Namespace = c.namespace
	}
	response := c.Do(request)
	assert.NoError(c.t, response.Err)
	return response.Object
}

// create gives a reference to the new object.
func (c *cluster) create(object runtime.Object) metav1.OwnerReference {
	c.t.Helper()
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	assert.NoError(c.t, err)
	created := c.do(kinds[0].Kind, apiserver.Request{Verb: apiserver.Create, Object: object})
	owner := metav1.NewControllerRef(created.(metav1.Object), kinds[0])
	owner.Controller = nil
	return *owner
}

func (c *cluster) get(about string) runtime.Object {
	c.t.Helper()
	return c.do(about, apiserver.Request{Verb: apiserver.Get})
}

func (c *cluster) patch(about, patch string) {
	c.t.Helper()
	c.do(about, apiserver.Request{Verb: apiserver.Patch, PatchType: types.MergePatchType, Patch: []byte(patch)})
}

func (c *cluster) setImage(about, image string) {
	c.patch(about, `{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"`+image+`"}]}}}}`)
}

func (c *cluster) delete(about string, policy metav1.DeletionPropagation) {
	c.t.Helper()
	c.do(about, apiserver.Request{Verb: apiserver.Delete, DeleteOptions: metav1.DeleteOptions{PropagationPolicy: &policy}})
}

func (c *cluster) list(kind string) (objects []metav1.Object) {
	assert.NoError(c.t, meta.EachListItem(c.do(kind, apiserver.Request{Verb: apiserver.List}), func(object runtime.Object) error {
		objects = append(objects, object.(metav1.Object))
		return nil
	}))
	return objects
}

// names marks with "!" what is terminating.
func (c *cluster) names(kind string) (names []string) {
	for _, object := range c.list(kind) {
		names = append(names, object.GetName()+mark(object))
	}
	return names
}

func mark(object metav1.Object) string {
	if object.GetDeletionTimestamp() != nil {
		return "!"
	}
	return ""
}

// images lists the pods' images in the order of their names.
func (c *cluster) images() (images []string) {
	for _, pod := range c.list("pod") {
		images = append(images, pod.(*v1.Pod).Spec.Containers[0].Image+mark(pod))
	}
	return images
}

// actAsOtherControllers starts the new pods, ends the terminating ones and releases deleted claims. It reports
// whether there were any.
func (c *cluster) actAsOtherControllers() (acted bool) {
	pods := c.Client().CoreV1().Pods(c.namespace)
	for _, object := range c.list("pod") {
		switch pod := object.(*v1.Pod); {
		case pod.DeletionTimestamp != nil:
			assert.NoError(c.t, pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)))
			acted = acted || len(pod.Finalizers) == 0
		case pod.Spec.NodeName == "":
			assert.NoError(c.t, pods.Bind(ctx,
				&v1.Binding{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
					Target: v1.ObjectReference{Name: "worker"}}, metav1.CreateOptions{}))
			c.setPhase(pod.Name, v1.PodRunning)
			acted = true
		}
	}
	for _, claim := range c.list("pvc") {
		if claim.GetDeletionTimestamp() != nil {
			c.patch("pvc/"+claim.GetName(), `{"metadata":{"finalizers":null}}`)
			acted = true
		}
	}
	return acted
}

func (c *cluster) setPhase(name string, phase v1.PodPhase) {
	pod := c.get("pod/" + name).(*v1.Pod)
	pod.Status.Phase = phase
	pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue, LastTransitionTime: metav1.Now()}}
	c.do("pod/"+name, apiserver.Request{Verb: apiserver.Update, Subresource: "status", Object: pod})
}

func (c *cluster) converge() {
	for c.Settle(); c.actAsOtherControllers() && !c.t.Failed(); c.Settle() {
	}
}

// writes lists what the controllers have done to some kinds since the last call.
func (c *cluster) writes(kinds ...string) (lines []string) {
	for _, step := range c.Trace()[c.seen:] {
		if step.Process == process && len(step.Changes) > 0 && slices.Contains(kinds, step.Object.Kind) {
			lines = append(lines, step.Verb+" "+step.Object.String())
		}
	}
	c.seen = len(c.Trace())
	return lines
}

func (c *cluster) events() (lines []string) {
	for _, step := range c.Trace() {
		for _, event := range step.Events {
			lines = append(lines, event.Reason+": "+event.Message)
		}
	}
	return lines
}
