package flows

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/driver"
)

// Cluster is a real or a simulated cluster, with the flow's driver and sidecars running and no nodes.
type Cluster interface {
	Create(manifest string) error
	Patch(object string, patchType types.PatchType, patch, subresource string) error
	Delete(object string, options metav1.DeleteOptions) error
	List(kind string) ([]unstructured.Unstructured, error)
	// Calls lists the calls to the driver that have ended.
	Calls() []Call
	Volumes() []driver.Volume
	HoldCreateVolume(held bool)
	Sleep(time.Duration) error
}

// Call is a CSI call that has ended.
type Call struct {
	// Method has no service name, as in "CreateVolume".
	Method            string
	Request, Response proto.Message
	// Code and Message are the gRPC status of a call that failed.
	Code, Message string
}

const (
	pollInterval   = 500 * time.Millisecond
	defaultTimeout = 90 * time.Second
	// The cluster must be unchanged for this long after a write, and for twice as long before its state is recorded.
	// This keeps the next step from racing with the controllers, which would make one recording differ from the next.
	quietPeriod = time.Second
)

type runner struct {
	cluster     Cluster
	names       generatedNames
	checkpoints []Checkpoint
}

// Run takes the flow's steps on a cluster.
func (f Flow) Run(cluster Cluster) (Outcome, error) {
	r := &runner{cluster: cluster, names: generatedNames{}}
	if err := r.setUp(f.Setup); err != nil {
		return Outcome{}, fmt.Errorf("flow %s, setup: %w", f.Name, err)
	}
	for i, step := range f.Steps {
		if err := r.take(step); err != nil {
			return Outcome{}, fmt.Errorf("flow %s, step %d: %w", f.Name, i+1, err)
		}
	}
	outcome, err := r.settle(2 * quietPeriod)
	if err != nil {
		return Outcome{}, fmt.Errorf("flow %s, after the last step: %w", f.Name, err)
	}
	outcome.Checkpoints = r.checkpoints
	return outcome, nil
}

func (r *runner) setUp(manifests []json.RawMessage) error {
	for _, manifest := range manifests {
		if err := r.cluster.Create(string(manifest)); err != nil {
			return err
		}
	}
	// Admission taints a new Node as not ready, and the node controller removes the taint.
	err := r.poll(defaultTimeout, "the nodes to lose their taints", func() (bool, error) {
		nodes, err := r.cluster.List("Node")
		return !slices.ContainsFunc(nodes, func(node unstructured.Unstructured) bool {
			return field(node.Object, "spec.taints") != nil
		}), err
	})
	if err != nil {
		return err
	}
	_, err = r.settle(quietPeriod)
	return err
}

func (r *runner) take(step Step) (err error) {
	expand := r.names.expander().Replace
	switch {
	case step.Create != nil:
		err = r.cluster.Create(expand(string(step.Create)))
	case step.Patch != nil:
		patch := step.Patch
		patchType := cmp.Or(patch.Type, types.StrategicMergePatchType)
		err = r.cluster.Patch(expand(patch.Object), patchType, expand(string(patch.With)), patch.Subresource)
	case step.Delete != nil:
		options := metav1.DeleteOptions{GracePeriodSeconds: step.Delete.GracePeriodSeconds}
		err = r.cluster.Delete(expand(step.Delete.Object), options)
	case step.HoldCreateVolume != nil:
		r.cluster.HoldCreateVolume(*step.HoldCreateVolume)
	case step.Sleep != nil:
		return r.cluster.Sleep(step.Sleep.Duration)
	case step.Wait != nil:
		return r.wait(*step.Wait)
	case step.Checkpoint != "":
		state, err := r.settle(2 * quietPeriod)
		r.checkpoints = append(r.checkpoints, summarize(step.Checkpoint, state.Objects))
		return err
	default:
		return errors.New("the step is empty")
	}
	if err != nil {
		return err
	}
	_, err = r.settle(quietPeriod)
	return err
}

func (r *runner) poll(timeout time.Duration, what string, done func() (bool, error)) error {
	for waited := time.Duration(0); waited < timeout; waited += pollInterval {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := r.cluster.Sleep(pollInterval); err != nil {
			return err
		}
	}
	return fmt.Errorf("waited %v for %s", timeout, what)
}

// settle waits until nothing that is recorded has changed for a period, and returns that state.
func (r *runner) settle(period time.Duration) (last Outcome, err error) {
	var unchanged time.Duration
	err = r.poll(defaultTimeout, "the cluster to stop changing", func() (bool, error) {
		state, err := r.observe()
		if reflect.DeepEqual(state, last) {
			unchanged += pollInterval
		} else {
			last, unchanged = state, 0
		}
		return unchanged >= period, err
	})
	return last, err
}

func (r *runner) wait(c Condition) error {
	described := fmt.Sprintf("%s %s%s %s", c.Object, c.Field, c.Event, c.Value)
	if c.Count != nil {
		described = fmt.Sprintf("%d of %s", *c.Count, c.Object)
	}
	return r.poll(cmp.Or(c.Timeout.Duration, defaultTimeout), described, func() (bool, error) {
		state, err := r.observe()
		return c.holds(state), err
	})
}

func (c Condition) holds(state Outcome) bool {
	switch {
	case c.Event != "":
		return slices.ContainsFunc(state.Events, func(e Event) bool { return e.Object == c.Object && e.Reason == c.Event })
	case c.Count != nil:
		count := 0
		for object := range state.Objects {
			if object == c.Object || strings.HasPrefix(object, c.Object+"/") {
				count++
			}
		}
		return count == *c.Count
	}
	value := field(state.Objects[c.Object], c.Field)
	return value != nil && (c.Value == "" || value == c.Value)
}

// field gives the value at a dotted path, or nil.
func field(object map[string]any, path string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(object, strings.Split(path, ".")...)
	return value
}
