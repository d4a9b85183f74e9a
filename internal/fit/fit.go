// Package fit works out the cluster that the author of some manifests had in mind: its classes, its drivers, and its
// nodes and zones. It only makes a plan, which package cluster carries out.
package fit

import (
	"encoding/json"
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/builtin"
	"github.com/csisim/csisim/internal/manifest"
)

const (
	// DefaultMock is the driver of a class for which nothing names another.
	DefaultMock = "mock.csi.io"
	// noDefaultClass is the Options.DefaultClass of a cluster that has none.
	noDefaultClass = "none"
)

// Options override assumptions. The zero value overrides none.
type Options struct {
	Nodes, Zones int
	// DefaultClass is the provisioner of the default StorageClass, a usual class such as "gp3", or noDefaultClass.
	DefaultClass string
	// Mocks has, by a driver's name, changes to the settings that would be assumed for its mock.
	Mocks map[string][]func(*driver.MockConfig)
	// Deployed names the drivers that the manifests install, and that the cluster lacks.
	Deployed []string
	Existing Existing
}

// Existing is what the cluster has already.
type Existing struct {
	// Nodes is nil while they can still be chosen.
	Nodes   []Node
	Drivers []string
	Objects []runtime.Object
}

// Plan is a cluster, and the objects to apply to it.
type Plan struct {
	// Nodes is nil if the cluster keeps those that it has.
	Nodes []Node
	Mocks []Mock
	// Setup is what an administrator would have prepared, and must be in effect before the rest is applied.
	Setup []manifest.Object
	// Stages has the rest, in the groups in which it is installed. The cluster settles between two of them.
	Stages [][]manifest.Object
	// Assumptions each complete the phrase "csisim assumed".
	Assumptions []string
	// Conflicts are options that cannot take effect.
	Conflicts []string
	// Doubts are reasons for which a run that ends well still proves nothing.
	Doubts []string
	// GuessedNodes says that neither the manifests nor the options gave the nodes. SeveralPools says that they differ in
	// more than their zones, so that what belongs together may have been put apart.
	GuessedNodes, SeveralPools bool
}

// Objects lists all that is to be applied, in order.
func (p Plan) Objects() []manifest.Object { return slices.Concat(p.Setup, slices.Concat(p.Stages...)) }

// planner holds the objects as they are to be applied.
type planner struct {
	Options
	Plan
	objects []manifest.Object
}

// For plans a cluster for some objects, which it does not change.
func For(objects []manifest.Object, options Options) Plan {
	p := &planner{Options: options, objects: slices.Clone(objects)}
	p.leaveOutHelmHooks()
	p.runCronJobsOnce()
	p.assumeClasses()
	p.migrateToCSI()
	p.assumeSnapshotClasses()
	p.assumeSecrets()
	p.assumePriorityClasses()
	p.chooseMocks()
	p.chooseNodes()
	p.Stages = make([][]manifest.Object, afterInstall+1)
	for _, object := range p.objects {
		if at := stageOf(object); isSetup(object.Object) {
			p.Setup = append(p.Setup, object)
		} else {
			p.Stages[at] = append(p.Stages[at], object)
		}
	}
	p.Stages = slices.DeleteFunc(p.Stages, func(stage []manifest.Object) bool { return stage == nil })
	// A namespace must exist before what is in it.
	slices.SortStableFunc(p.Setup, func(a, b manifest.Object) int { return rank(a.Object) - rank(b.Object) })
	return p.Plan
}

func isSetup(object runtime.Object) bool {
	switch object.(type) {
	case *corev1.Namespace, *corev1.Node, *corev1.Secret, *corev1.ResourceQuota, *corev1.LimitRange, *schedulingv1.PriorityClass,
		*storagev1.CSIDriver, *storagev1.StorageClass, *storagev1.VolumeAttributesClass, *corev1.PersistentVolume,
		*snapshotv1.VolumeSnapshotClass:
		return true
	}
	return object.GetObjectKind().GroupVersionKind().Kind == "CustomResourceDefinition"
}

func rank(object runtime.Object) int {
	if _, isNamespace := object.(*corev1.Namespace); isNamespace {
		return 0
	}
	return 1
}

func (p *planner) assume(format string, values ...any) {
	if line := fmt.Sprintf(format, values...); !slices.Contains(p.Assumptions, line) {
		p.Assumptions = append(p.Assumptions, line)
	}
}

// add puts in an object that the manifests take for granted. It has the place of the one that needs it.
func (p *planner) add(object runtime.Object, neededBy manifest.Object) {
	p.objects = append(p.objects, changed(manifest.Object{File: neededBy.File, Line: neededBy.Line}, object))
}

// changed gives an object of the manifests with other content.
func changed(object manifest.Object, content runtime.Object) manifest.Object {
	kinds, _, _ := builtin.Scheme.ObjectKinds(content) // Only built-in kinds are made or changed.
	content.GetObjectKind().SetGroupVersionKind(kinds[0])
	object.Object = content
	object.JSON, _ = json.Marshal(content) // API types always encode.
	return object
}

// all gives the objects of a type that the cluster has or will get.
func all[T runtime.Object](p *planner) (found []T) {
	for _, object := range p.objects {
		if typed, ok := object.Object.(T); ok {
			found = append(found, typed)
		}
	}
	for _, object := range p.Existing.Objects {
		if typed, ok := object.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}
