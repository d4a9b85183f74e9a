package replay

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// view is what has been seen of one side: objects as they are now, and each distinct Event and
// CSI call so far.
type view struct {
	sync.Mutex
	aliasTable
	// subjects holds the facts about each object, Event and call, in this side's own names.
	subjects map[string]compare.Facts
	// roots are the real kubelets' root directories.
	roots []string
}

func newView() *view {
	return &view{aliasTable: aliasTable{map[string]string{}, map[string]int{}}, subjects: map[string]compare.Facts{}}
}

// ignored matches the fields that differ between any two real runs.
var ignored = regexp.MustCompile(`^\.(kind|apiVersion|metadata\.(uid|generation|creationTimestamp|managedFields.*|ownerReferences.*uid))$` +
	`|\.resourceVersion$|(Time|\.time)$|csiProvisionerIdentity$`)

// compared holds, for each kind that is compared, the fields that are.
var compared = map[string]*regexp.Regexp{
	names.PV:             regexp.MustCompile(``),
	names.PVC:            regexp.MustCompile(``),
	names.SC:             regexp.MustCompile(``),
	names.VA:             regexp.MustCompile(``),
	names.VAC:            regexp.MustCompile(``),
	names.VS:             regexp.MustCompile(``),
	names.VSC:            regexp.MustCompile(``),
	names.VSClass:        regexp.MustCompile(``),
	"csistoragecapacity": regexp.MustCompile(``),
	names.Lease:          regexp.MustCompile(``),
	names.Pod:            regexp.MustCompile(`^\.(metadata\.(name|deletionTimestamp)|spec\.nodeName|status\.phase)$`),
	names.Node:           regexp.MustCompile(`^\.(metadata\.name|spec\.taints.*key|status\.volumes.*)$`),
}

// object records the latest state of an object, which is nil once it is gone.
func (v *view) object(ref trace.Ref, object runtime.Object) {
	fields, ok := compared[ref.Kind]
	// The Leases in kube-node-lease and kube-system are heartbeats, which the simulator does not have.
	if !ok || ref.Kind == names.Lease && strings.HasPrefix(ref.Namespace, "kube-") {
		return
	}
	v.Lock()
	defer v.Unlock()
	if object == nil {
		delete(v.subjects, ref.String())
		return
	}
	v.learn(object.(metav1.Object))
	document, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object) // Built-in kinds always convert.
	all, facts := compare.Facts{}, compare.Facts{}
	all.Add("", document)
	for path, value := range all {
		switch {
		case ignored.MatchString(path) || !fields.MatchString(path) || strings.HasSuffix(path, ".devicePath"):
		case path == ".metadata.deletionTimestamp":
			facts[path] = "set"
		case unordered.MatchString(path):
			facts[unordered.FindStringSubmatch(path)[1]+" has "+value] = "yes"
		default:
			facts[path] = value
		}
	}
	if pod, ok := object.(*corev1.Pod); ok {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
				facts[" unschedulable"] = condition.Message
			}
		}
	}
	v.subjects[ref.String()] = facts
}

// unordered matches the items of lists whose order is decided by a race.
var unordered = regexp.MustCompile(`^(.*\.(finalizers|volumesAttached|volumesInUse|taints))\[`)

// imageEvents are the reasons of a kubelet's Events about images and making containers, which the simulator does not have.
var imageEvents = []string{"Pulling", "Pulled", "Created"}

func (v *view) event(object trace.Ref, kind, reason string) {
	if compared[object.Kind] != nil && object.Kind != names.Node && !slices.Contains(imageEvents, reason) {
		v.Lock()
		defer v.Unlock()
		v.subjects["event "+object.String()+" "+kind+" "+reason] = compare.Facts{"": "recorded"}
	}
}

// facts returns what is known of the subjects whose name contains marker, with aliases for generated names.
func (v *view) facts(marker string, stored backend) compare.Facts {
	v.Lock()
	defer v.Unlock()
	all := compare.Facts{}
	shared := func(text string) string {
		for _, root := range v.roots {
			text = strings.ReplaceAll(text, root, "/var/lib/kubelet")
		}
		return v.shared(text)
	}
	add := func(subject string, facts compare.Facts) {
		subject = shared(subject)
		if strings.Contains(subject, marker) {
			for path, value := range facts {
				all[subject+shared(path)] = shared(value)
			}
		}
	}
	for subject, facts := range v.subjects {
		add(subject, facts)
	}
	for subject, facts := range stored {
		add(subject, facts)
	}
	return all
}
