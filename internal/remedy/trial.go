package remedy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/apiobject"
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/overview"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/internal/why"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

const (
	// warmUp lets the new controllers catch up with the dump, and the kubelets mount what was mounted.
	warmUp = time.Minute
	// horizon is how long a trial goes on after that. It covers an eviction (5m) and a forced detach (6m) in a row.
	horizon = 15 * time.Minute
	// poll is how often a trial looks at the stuck objects.
	poll = 10 * time.Second
	// maxObjects bounds the cost of a trial. Events do not count.
	maxObjects = 500

	needsWholeObjects = "that takes whole objects, as kubectl get -o yaml prints them"
)

// trials runs a dump in the simulator: once as it is, and once for each remedy, each time in a fresh cluster.
type trials struct {
	*dump
	// unfit says why the dump cannot be run, if it cannot.
	unfit string
	// untouched is the outcome of doing nothing. It is nil until it is needed.
	untouched *outcome
}

// outcome is how one run ended.
type outcome struct {
	err error
	// settledAfter has the stuck objects that got free, with the time from the remedy. It is zero within the warm-up.
	settledAfter map[trace.Ref]time.Duration
	losses       []string
}

func (d *dump) newTrials() *trials { return &trials{dump: d, unfit: d.whyNotRunnable()} }

func (d *dump) whyNotRunnable() string {
	count := 0
	for _, object := range d.objects {
		ref := refOf(object)
		if ref.Kind != names.Event {
			count++
		}
		if why.IsPartial(object.Object.(metav1.Object)) {
			return needsWholeObjects
		}
		for _, needed := range references(object) {
			// The simulator would take it for gone.
			if (d.excerpt || !d.kinds[needed.Kind]) && d.Find(needed) == nil {
				return fmt.Sprintf("%s needs %s, which is not in the dump", ref, needed)
			}
		}
	}
	switch {
	case !manifest.IsDump(d.objects) || count == 0:
		return needsWholeObjects
	case count > maxObjects:
		return fmt.Sprintf("the dump has more than %d objects; dump one namespace", maxObjects)
	}
	return ""
}

// references returns the objects without which an object would fare differently.
func references(object manifest.Object) (refs []trace.Ref) {
	switch o := object.Object.(type) {
	case *corev1.Pod:
		refs = overview.ClaimsOf(o)
	case *corev1.PersistentVolumeClaim:
		if o.Spec.VolumeName != "" {
			refs = append(refs, volumeRef(o.Spec.VolumeName))
		} else if class := o.Spec.StorageClassName; class != nil && *class != "" {
			refs = append(refs, trace.Ref{Kind: names.SC, Name: *class})
		}
	case *corev1.PersistentVolume:
		if claim := o.Spec.ClaimRef; claim != nil && o.Status.Phase == corev1.VolumeBound {
			refs = append(refs, trace.Ref{Kind: names.PVC, Namespace: claim.Namespace, Name: claim.Name})
		}
	case *storagev1.VolumeAttachment:
		if name := o.Spec.Source.PersistentVolumeName; name != nil {
			refs = append(refs, volumeRef(*name))
		}
	case *snapshotv1.VolumeSnapshot:
		if o.Status != nil && o.Status.BoundVolumeSnapshotContentName != nil {
			refs = append(refs, trace.Ref{Kind: names.VSC, Name: *o.Status.BoundVolumeSnapshotContentName})
		} else if claim := o.Spec.Source.PersistentVolumeClaimName; claim != nil {
			refs = append(refs, trace.Ref{Kind: names.PVC, Namespace: o.Namespace, Name: *claim})
		}
	}
	return refs
}

// obstacle says why no remedy for an object can be tried, or returns "".
func (t *trials) obstacle(stuck trace.Ref) string {
	if t.unfit != "" {
		return t.unfit
	}
	if object := t.Find(stuck); object == nil || why.IsPartial(object) {
		return "the dump has only its Events"
	}
	if t.untouched == nil {
		t.untouched = new(t.run(remedy{}))
	}
	if err := t.untouched.err; err != nil {
		return "the dump does not run: " + err.Error()
	}
	if after, settled := t.untouched.settledAfter[stuck]; settled && after == 0 {
		return "there it gets free with no remedy, so the dump does not hold all that keeps it stuck"
	}
	return ""
}

// try returns a sentence on what a remedy did for an object, compared with doing nothing.
func (t *trials) try(r remedy, stuck why.Stuck) string {
	if r.repairs == nil && (len(r.steps) == 0 || slices.ContainsFunc(r.steps, func(s step) bool { return s.do == nil })) {
		return "Not tried in the simulator, since it takes a choice of yours or a change outside the dump."
	}
	result := t.run(r)
	if result.err != nil {
		return "In the simulator it could not be carried out: " + result.err.Error()
	}
	after, worked := result.settledAfter[stuck.Object]
	anyway, healsItself := t.untouched.settledAfter[stuck.Object]
	verdict := fmt.Sprintf("it worked within %v", after)
	switch {
	case !worked:
		verdict = fmt.Sprintf("it was not enough: %s was still stuck after %d minutes", stuck.Object, horizon/time.Minute)
	case healsItself && anyway <= after+time.Minute:
		verdict = fmt.Sprintf("it was no better than waiting, which took %v", anyway)
	case healsItself:
		verdict += fmt.Sprintf(", where waiting took %v", anyway)
	}
	if r.harm >= fences && has(stuck, why.LostNode) {
		verdict += ", with the lost node really off"
	}
	losses := slices.DeleteFunc(result.losses, func(loss string) bool { return slices.Contains(t.untouched.losses, loss) })
	if len(losses) == 0 {
		return "In the simulator " + verdict + ". No disk or snapshot came to harm."
	}
	return "In the simulator " + verdict + ". There " + strings.Join(losses, ", and ") + "."
}

func (t *trials) run(r remedy) outcome {
	result := outcome{settledAfter: map[trace.Ref]time.Duration{}}
	var watched []trace.Ref
	for _, stuck := range t.Stuck {
		watched = append(watched, stuck.Object)
	}
	c := cluster.Perform(cluster.Config{Quiet: true, Interactive: true}, func(c *cluster.Cluster) {
		c.ApplyObjects(t.storedObjects())
		c.Up()
		t.addSnapshots(c)
		t.keepFailing(c)
		look := func(after time.Duration) {
			settled := c.Settled(watched)
			for _, ref := range watched {
				if _, was := result.settledAfter[ref]; !slices.Contains(settled, ref) {
					delete(result.settledAfter, ref)
				} else if !was {
					result.settledAfter[ref] = after
				}
			}
		}
		c.Advance(warmUp)
		look(0)
		c.World.RemoveRules(func(rule *sim.Rule) bool { return slices.Contains(r.repairs, rule.Selector.Verb) })
		for _, step := range r.steps {
			step.do(c)
			// The controllers see each command before the next is typed.
			c.Advance(time.Second)
		}
		for after := poll; after <= horizon; after += poll {
			c.Advance(poll)
			look(after)
		}
		result.losses = t.losses(c)
	})
	if result.err = cmp.Or(c.Result.BadInput, c.Result.Undecided, c.Abandoned); result.err == nil && len(c.Result.Failures) > 0 {
		result.err = errors.New(c.Result.Failures[0])
	}
	return result
}

// storedObjects leaves out manifests that were pasted beside the dump, which need not have been applied, and Events.
func (t *trials) storedObjects() (objects []manifest.Object) {
	for _, object := range t.objects {
		if kind := refOf(object).Kind; kind != names.Event && (object.WasStored() || kind == names.SC || kind == names.VSClass) {
			object.Object = object.DeepCopyObject()
			objects = append(objects, object)
		}
	}
	return objects
}

// addSnapshots gives the mocks the snapshots that had been cut.
func (t *trials) addSnapshots(c *cluster.Cluster) {
	c.ChangeBackend(func() {
		for _, object := range t.objects {
			if content, is := object.Object.(*snapshotv1.VolumeSnapshotContent); is && apiobject.SnapshotHandle(content) != "" {
				if mock := mockNamed(c, content.Spec.Driver); mock != nil {
					// An error means that the snapshot is there already.
					_ = mock.AddSnapshot(driver.Snapshot{ID: apiobject.SnapshotHandle(content)})
				}
			}
		}
	})
}

var grpcCode = regexp.MustCompile(`code = (\w+)`)

// keepFailing makes each call that failed in the real cluster fail here too. Otherwise every remedy would get the credit
// for a mock that works.
func (t *trials) keepFailing(c *cluster.Cluster) {
	for _, stuck := range t.Stuck {
		for _, b := range stuck.Blockers {
			if b.Method == "" || !slices.Contains([]why.BlockerType{why.CallFails, why.CallHangs, why.InfeasibleResize, why.ResizeInUse}, b.Type) {
				continue
			}
			failure := &trace.Failure{Code: "Internal", Message: b.Message}
			if match := grpcCode.FindStringSubmatch(b.Message); match != nil && slices.Contains(sim.FaultCodes(trace.CSIRequest), match[1]) {
				failure.Code = match[1]
			}
			c.World.AddRule(&sim.Rule{Selector: t.callOf(b), Failure: failure})
		}
	}
}

// callOf picks a failing call by its volume if the dump shows which that is, and otherwise by its method alone.
func (t *trials) callOf(b why.Blocker) tracedata.Selector {
	selector := tracedata.Selector{Process: "*", Verb: b.Method}
	if volume := find[*corev1.PersistentVolume](t.dump, volumeRef(b.Volume)); volume != nil && volume.Spec.CSI != nil {
		selector.Object = trace.Ref{Kind: names.Volume, Name: volume.Spec.CSI.VolumeHandle}
	} else if claim := find[*corev1.PersistentVolumeClaim](t.dump, b.Object); claim != nil && b.Method == "CreateVolume" {
		selector.Object = trace.Ref{Kind: names.Volume, Name: "*" + string(claim.UID)}
	}
	return selector
}
