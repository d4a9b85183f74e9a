package trace

import (
	"fmt"
	"slices"
	"sort"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/csisim/csisim/internal/terminal"
)

// catalog holds every API object and backend volume of a run, with its history.
type catalog struct {
	all   []*pageObject
	byRef map[Ref]*pageObject
	ids   abbreviations
}

type pageObject struct {
	Name      string     `json:"name"`
	Kind      string     `json:"kind"`
	Ties      []int      `json:"ties,omitempty"`
	Revisions []revision `json:"revisions,omitempty"`
	// Beliefs holds, by lane, what that process's cache has of the object from each step on.
	Beliefs map[int][]belief `json:"beliefs,omitempty"`

	index int
	ref   Ref
}

// revision is an object as one write left it. A removal has no YAML.
type revision struct {
	Step    int    `json:"step"`
	Version string `json:"version,omitempty"`
	YAML    string `json:"yaml,omitempty"`
	// Did says what the write did, and State sums up its result.
	Did        string   `json:"did"`
	State      string   `json:"state,omitempty"`
	Finalizers []string `json:"finalizers,omitempty"`
	// Volume is the backend volume of a PersistentVolume, or the snapshot of a VolumeSnapshotContent.
	Volume *int `json:"volume,omitempty"`

	object runtime.Object
}

func catalogOf(t Trace) (*catalog, error) {
	c := &catalog{all: []*pageObject{}, byRef: map[Ref]*pageObject{}, ids: abbreviations{}}
	for i := range t {
		for _, ref := range append(changedObjects(&t[i]), t[i].Object) {
			c.ids.learn(ref.Name)
		}
		for _, effect := range t[i].Effects {
			c.ids.learn(effect.Volume + " " + effect.Snapshot)
		}
	}
	for i := range t {
		for _, change := range t[i].Changes {
			if err := c.record(&t[i], change); err != nil {
				return nil, fmt.Errorf("step %d: %w", t[i].N, err)
			}
		}
	}
	// A tie may pass through a name that nothing else mentions. Their order must not be the map's.
	ties := t.ties()
	for i := 0; i < len(c.all); i++ {
		for _, other := range ties[c.all[i].ref] {
			tied := c.entry(other)
			c.all[i].Ties = append(c.all[i].Ties, tied.index)
		}
	}
	return c, nil
}

func (c *catalog) entry(ref Ref) *pageObject {
	ref = ref.short()
	if c.byRef[ref] == nil {
		c.byRef[ref] = &pageObject{Name: c.cell(ref.String()), Kind: oneLine(ref.Kind), index: len(c.all), ref: ref}
		c.all = append(c.all, c.byRef[ref])
	}
	return c.byRef[ref]
}

// cell makes a line fit to show, and block several.
func (c *catalog) cell(text string) string  { return c.ids.shorten(oneLine(text)) }
func (c *catalog) block(text string) string { return c.ids.shorten(terminal.Escape(text, "\n\t")) }

func (c *catalog) record(s *Step, change Change) error {
	object := c.entry(change.Object)
	if len(object.Revisions) == 0 && change.Before != nil {
		// It was there before the first step.
		if err := c.record(&Step{}, Change{Object: change.Object, After: change.Before}); err != nil {
			return err
		}
	}
	r := revision{Step: s.N, Did: c.cell(strings.Join(describeChange(change, s.Verb), ", ")), object: change.After}
	if change.After != nil {
		var err error
		if r.YAML, err = toYAML(change.After); err != nil {
			return err
		}
		r.Version, r.State = metadata(change.After).GetResourceVersion(), stateOf(change.After)
		for _, finalizer := range metadata(change.After).GetFinalizers() {
			r.Finalizers = append(r.Finalizers, oneLine(finalizer))
		}
		if volume, ok := change.After.(*corev1.PersistentVolume); ok && volume.Spec.CSI != nil {
			r.Volume = &c.entry(volumeRef(volume.Spec.CSI.VolumeHandle)).index
		}
		if content, ok := change.After.(*snapshotv1.VolumeSnapshotContent); ok && factsOfContent(content).handle != "" {
			r.Volume = &c.entry(snapshotRef(factsOfContent(content).handle)).index
		}
	}
	object.Revisions = append(object.Revisions, r)
	return nil
}

// toYAML leaves out what differs in every write, or depends on how the object was sent.
func toYAML(object runtime.Object) (string, error) {
	object = object.DeepCopyObject()
	metadata(object).SetManagedFields(nil)
	metadata(object).SetResourceVersion("")
	object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	text, err := yaml.Marshal(object)
	return terminal.Escape(strings.TrimSuffix(string(text), "\n"), "\n"), err
}

func stateOf(object runtime.Object) (state string) {
	switch o := object.(type) {
	case *corev1.PersistentVolumeClaim:
		state = join(", ", string(o.Status.Phase), size(o.Status.Capacity), expansionOf(o), modificationOf(o))
	case *corev1.PersistentVolume:
		state = join(", ", string(o.Status.Phase), size(o.Spec.Capacity))
	case *snapshotv1.VolumeSnapshot:
		state = join(", ", readiness(factsOfSnapshot(o).ready), factsOfSnapshot(o).size)
	case *snapshotv1.VolumeSnapshotContent:
		state = join(", ", readiness(factsOfContent(o).ready), factsOfContent(o).size)
	case *storagev1.CSIStorageCapacity:
		state = join(" free for ", quantityText(o.Capacity), reachOf(o))
	case *coordinationv1.Lease:
		state = labelled("held by ", holderOf(o))
	case *corev1.Pod:
		state = string(o.Status.Phase)
	case *storagev1.VolumeAttachment:
		state = "not attached"
		if o.Status.Attached {
			state = "attached"
		}
	}
	if metadata(object).GetDeletionTimestamp() != nil {
		state = join(", ", state, "Terminating")
	}
	return oneLine(state)
}

// at gives the index of the revision that stood after a step, or -1 before the first.
func (o *pageObject) at(step int) int {
	return sort.Search(len(o.Revisions), func(i int) bool { return o.Revisions[i].Step > step }) - 1
}

// refusal is a write that the API server turned down.
type refusal struct {
	YAML string `json:"yaml"`
	// Why explains a write that was made from an old copy, and Overtaken is the step that it missed.
	Why       string `json:"why,omitempty"`
	Overtaken int    `json:"overtaken,omitempty"`
}

// refusal looks for the copy that a write was made from. The cache cannot show that, since it may
// have caught up while the request was on its way.
func (c *catalog) refusal(s *Step) (*refusal, error) {
	object := c.byRef[s.Object.short()]
	if s.Attempted == nil || s.Failure == nil || object == nil || object.at(s.N) < 0 {
		return nil, nil
	}
	text, err := toYAML(s.Attempted)
	if err != nil {
		return nil, fmt.Errorf("step %d: %w", s.N, err)
	}
	refused, attempted, now := &refusal{YAML: text}, metadata(s.Attempted), object.at(s.N)
	for i := now - 1; i >= 0 && object.Revisions[i].object != nil && object.Revisions[now].object != nil; i-- {
		old := object.Revisions[i]
		back := slices.IndexFunc(old.Finalizers, func(finalizer string) bool {
			return slices.Contains(attempted.GetFinalizers(), finalizer) && !slices.Contains(object.Revisions[now].Finalizers, finalizer)
		})
		switch {
		case old.Version != "" && old.Version == attempted.GetResourceVersion():
			refused.Why = "This write was made from version " + old.Version + "."
		case back >= 0 && s.Failure.Code != "Conflict":
			refused.Why = "This write still lists " + old.Finalizers[back] + ", as version " + old.Version + " did."
		default:
			continue
		}
		refused.Overtaken = object.Revisions[i+1].Step
		break
	}
	return refused, nil
}

// movedVolumes gives the volumes that a change adds to a node's status, or removes from it.
func movedVolumes(c Change) (volumes []Ref) {
	for _, phrase := range describeAs(c.Before, c.After, func(was, is *corev1.Node) []string {
		return append(difference("", volumesAttached(was), volumesAttached(is)), difference("", volumesInUse(was), volumesInUse(is))...)
	}) {
		if _, id, found := strings.Cut(phrase, " volume/"); found {
			volumes = append(volumes, volumeRef(id))
		}
	}
	return volumes
}
