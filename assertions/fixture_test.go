package assertions_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

// fakeCluster holds whatever its trace's changes have left.
type fakeCluster struct {
	steps    trace.Trace
	failures []string
}

func (c *fakeCluster) Errorf(format string, args ...any) {
	c.failures = append(c.failures, fmt.Sprintf(format, args...))
}

func (c *fakeCluster) Helper()            {}
func (c *fakeCluster) Trace() trace.Trace { return c.steps }

func (c *fakeCluster) Objects(text string) ([]runtime.Object, error) {
	ref, err := tracedata.ParseRef(text)
	if err != nil {
		return nil, err
	}
	var objects []runtime.Object
	for _, step := range c.steps {
		for _, change := range step.Changes {
			objects = slices.DeleteFunc(objects, func(object runtime.Object) bool { return object == change.Before })
			if change.After != nil && ref.Matches(change.Object) {
				objects = append(objects, change.After)
			}
		}
	}
	return objects, nil
}

func (c *fakeCluster) Object(ref string) (runtime.Object, error) {
	objects, err := c.Objects(ref)
	if len(objects) == 0 {
		return nil, err
	}
	return objects[0], nil
}

func (c *fakeCluster) add(step trace.Step) *trace.Step {
	step.N = len(c.steps) + 1
	step.Time = time.Duration(step.N) * time.Millisecond
	c.steps = append(c.steps, step)
	return &c.steps[step.N-1]
}

func (c *fakeCluster) write(process, verb, kind string, before, after runtime.Object) *trace.Step {
	meta, ok := after.(metav1.Object)
	if !ok {
		meta = before.(metav1.Object)
	}
	ref := trace.Ref{Kind: kind, Namespace: meta.GetNamespace(), Name: meta.GetName()}
	return c.add(trace.Step{Kind: trace.APIRequest, Process: process, Verb: verb, Object: ref, Changes: []trace.Change{{Object: ref, Before: before, After: after}}})
}

func claim(name, volume string, phase corev1.PersistentVolumeClaimPhase) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: volume},
		Status:     corev1.PersistentVolumeClaimStatus{Phase: phase},
	}
}

func newFakeCluster() *fakeCluster {
	c := &fakeCluster{}
	c.add(trace.Step{Kind: trace.Start, Process: "attacher", Setup: true})
	stuck := c.write("user", "create", "pvc", nil, claim("stuck", "", corev1.ClaimPending))
	stuck.Events = []trace.Event{{Process: "provisioner", Object: stuck.Object, Type: "Warning", Reason: "ProvisioningFailed", Message: "no space"}}

	create := trace.Step{
		Kind: trace.CSIRequest, Process: "provisioner", Peer: "driver", Verb: "CreateVolume",
		Object: trace.Ref{Kind: "volume", Name: "disk"}, Request: &csi.CreateVolumeRequest{Name: "disk"},
	}
	c.add(create).Served = []trace.Served{{Call: 3, Failure: &trace.Failure{Code: "Aborted"}}}
	c.add(create)
	create.Kind, create.Cause, create.Failure = trace.CSIReply, 4, &trace.Failure{Code: "DeadlineExceeded"}
	c.add(create).Logs = []trace.LogLine{{Process: "provisioner", Text: "first try"}, {Process: "provisioner", Text: "second try"}}

	c.write("provisioner", "create", "pv", nil, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "disk", Finalizers: []string{"b", "a"}, DeletionTimestamp: &metav1.Time{Time: tracedata.Epoch}},
		Spec:       corev1.PersistentVolumeSpec{ClaimRef: &corev1.ObjectReference{Namespace: "default", Name: "data"}},
	})
	c.write("user", "create", "pvc", nil, claim("data", "disk", corev1.ClaimBound))
	c.write("user", "create", "pvc", nil, claim("rival", "disk", corev1.ClaimBound))
	c.write("user", "create", "pvc", nil, claim("orphan", "lost", corev1.ClaimBound))
	old := claim("old", "", corev1.ClaimPending)
	c.write("user", "create", "pvc", nil, old)
	c.write("user", "delete", "pvc", old, nil)
	c.write("user", "create", "va", nil, &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: "attachment"},
		Spec:       storagev1.VolumeAttachmentSpec{NodeName: "node-1", Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("disk")}},
		Status:     storagev1.VolumeAttachmentStatus{Attached: true},
	})
	c.write("user", "create", "pod", nil, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, Status: corev1.PodStatus{Phase: corev1.PodRunning}})
	return c
}
