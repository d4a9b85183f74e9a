// Package describe prints objects as "kubectl get" and "kubectl describe" do. It follows the output of
// k8s.io/kubectl/pkg/describe, for the fields that csisim simulates. That package is not imported, because it
// depends on kustomize and would make every user's first build noticeably slower.
package describe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/csisim/csisim/internal/apiobject"
	"github.com/csisim/csisim/internal/terminal"
)

const (
	none  = "<none>"
	unset = "<unset>"
)

// Cluster holds what a description needs besides the object itself.
type Cluster struct {
	Now    time.Time
	Pods   []*corev1.Pod
	Events []*corev1.Event
}

// Object describes an object, whose kind must be set. It never shows a Secret's values.
func (c Cluster) Object(object runtime.Object) string {
	var text strings.Builder
	p := printer{c, tabwriter.NewWriter(&text, 0, 8, 2, ' ', 0)}
	switch object := object.(type) {
	case *corev1.PersistentVolumeClaim:
		p.claim(object)
	case *corev1.PersistentVolume:
		p.volume(object)
	case *storagev1.StorageClass:
		p.class(object)
	case *storagev1.VolumeAttributesClass:
		p.attributesClass(object)
	case *corev1.Pod:
		p.pod(object)
	case *corev1.Node:
		p.node(object)
	case *corev1.Secret:
		p.secret(object)
	default:
		p.generic(object)
	}
	if _, secret := object.(*corev1.Secret); !secret {
		p.events(object)
	}
	_ = p.out.Flush() // Writing to a strings.Builder cannot fail.
	return trimLines(text.String())
}

type printer struct {
	Cluster
	out *tabwriter.Writer
}

// row writes one line. All output goes through it and is escaped, so that no value can break a line or a column.
func (p printer) row(level int, cells ...string) {
	for i, cell := range cells {
		cells[i] = terminal.Escape(cell, "")
	}
	_, _ = fmt.Fprintln(p.out, strings.Repeat("  ", level)+strings.Join(cells, "\t"))
}

// list writes a title and its values, one value on each line.
func (p printer) list(level int, title string, values []string) {
	if len(values) == 0 {
		values = []string{none}
	}
	for _, value := range values {
		p.row(level, title, value)
		title = ""
	}
}

// pairs formats the entries of a map in key order. Like kubectl, it leaves out the last-applied-configuration
// annotation.
func pairs(values map[string]string, separator string) (texts []string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if key != corev1.LastAppliedConfigAnnotation {
			texts = append(texts, key+separator+values[key])
		}
	}
	return texts
}

func (p printer) labels(level int, object metav1.Object) {
	p.list(level, "Labels:", pairs(object.GetLabels(), "="))
	p.list(level, "Annotations:", pairs(object.GetAnnotations(), ": "))
}

func (p printer) since(then time.Time) string {
	if then.IsZero() {
		return "<unknown>"
	}
	return duration.HumanDuration(p.Now.Sub(then))
}

func date(t metav1.Time) string { return t.UTC().Format(time.RFC1123Z) }

func (p printer) status(object metav1.Object, phase string) {
	if deleted := object.GetDeletionTimestamp(); deleted != nil {
		phase = "Terminating (lasts " + p.since(deleted.Time) + ")"
	}
	p.row(0, "Status:", phase)
}

func (p printer) events(object runtime.Object) {
	meta, kind := object.(metav1.Object), object.GetObjectKind().GroupVersionKind().Kind
	events := slices.DeleteFunc(slices.Clone(p.Events), func(event *corev1.Event) bool {
		involved := event.InvolvedObject
		// The UID excludes Events about an earlier object of the same name. A kubelet uses its node's name as the
		// UID.
		sameUID := involved.UID == meta.GetUID() || kind == "Node" && string(involved.UID) == involved.Name
		return involved.Kind != kind || involved.Namespace != meta.GetNamespace() ||
			involved.Name != meta.GetName() || !sameUID
	})
	if len(events) == 0 {
		p.row(0, "Events:", none)
		return
	}
	slices.SortStableFunc(events, func(a, b *corev1.Event) int { return apiobject.LastSeen(a).Compare(apiobject.LastSeen(b)) })
	p.row(0, "Events:")
	p.row(1, "Type", "Reason", "Age", "From", "Message")
	p.row(1, "----", "------", "----", "----", "-------")
	for _, event := range events {
		age, count := p.since(apiobject.LastSeen(event)), apiobject.TimesSeen(event)
		if count > 1 {
			age += fmt.Sprintf(" (x%d over %s)", count, p.since(cmp.Or(event.EventTime.Time, event.FirstTimestamp.Time)))
		}
		from := cmp.Or(event.Source.Component, event.ReportingController)
		p.row(1, event.Type, event.Reason, age, from, strings.TrimSpace(event.Message))
	}
}
