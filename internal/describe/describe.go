// Package describe prints objects as kubectl get and kubectl describe do.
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

	"github.com/csisim/csisim/internal/terminal"
)

const (
	none  = "<none>"
	unset = "<unset>"
)

// Cluster is what a description draws on besides its object.
type Cluster struct {
	Now    time.Time
	Pods   []*corev1.Pod
	Events []*corev1.Event
}

// Object describes an object, whose kind must be set. It never shows a Secret's values.
func (c Cluster) Object(object runtime.Object) string {
	var text strings.Builder
	p := page{c, tabwriter.NewWriter(&text, 0, 8, 2, ' ', 0)}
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
	_ = p.out.Flush() // A Builder takes every write.
	return trimLines(text.String())
}

type page struct {
	Cluster
	out *tabwriter.Writer
}

// row is the only way onto the page, so no value can break a line or a column.
func (p page) row(level int, cells ...string) {
	for i, cell := range cells {
		cells[i] = terminal.Escape(cell, "")
	}
	_, _ = fmt.Fprintln(p.out, strings.Repeat("  ", level)+strings.Join(cells, "\t"))
}

// list puts values below one another.
func (p page) list(level int, title string, values []string) {
	if len(values) == 0 {
		values = []string{none}
	}
	for _, value := range values {
		p.row(level, title, value)
		title = ""
	}
}

func pairs(values map[string]string, separator string) (texts []string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if key != corev1.LastAppliedConfigAnnotation {
			texts = append(texts, key+separator+values[key])
		}
	}
	return texts
}

func (p page) labels(level int, object metav1.Object) {
	p.list(level, "Labels:", pairs(object.GetLabels(), "="))
	p.list(level, "Annotations:", pairs(object.GetAnnotations(), ": "))
}

func (p page) since(then time.Time) string {
	if then.IsZero() {
		return "<unknown>"
	}
	return duration.HumanDuration(p.Now.Sub(then))
}

func date(t metav1.Time) string { return t.UTC().Format(time.RFC1123Z) }

func (p page) status(object metav1.Object, phase string) {
	if deleted := object.GetDeletionTimestamp(); deleted != nil {
		phase = "Terminating (lasts " + p.since(deleted.Time) + ")"
	}
	p.row(0, "Status:", phase)
}

func lastSeen(event *corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.FirstTimestamp.Time, event.EventTime.Time)
}

func (p page) events(object runtime.Object) {
	meta, kind := object.(metav1.Object), object.GetObjectKind().GroupVersionKind().Kind
	events := slices.DeleteFunc(slices.Clone(p.Events), func(event *corev1.Event) bool {
		about := event.InvolvedObject
		// A kubelet gives its node's name for the UID.
		sameLife := about.UID == meta.GetUID() || kind == "Node" && string(about.UID) == about.Name
		return about.Kind != kind || about.Namespace != meta.GetNamespace() || about.Name != meta.GetName() || !sameLife
	})
	if len(events) == 0 {
		p.row(0, "Events:", none)
		return
	}
	slices.SortStableFunc(events, func(a, b *corev1.Event) int { return lastSeen(a).Compare(lastSeen(b)) })
	p.row(0, "Events:")
	p.row(1, "Type", "Reason", "Age", "From", "Message")
	p.row(1, "----", "------", "----", "----", "-------")
	for _, event := range events {
		age, count := p.since(lastSeen(event)), event.Count
		if event.Series != nil {
			count = event.Series.Count
		}
		if count > 1 {
			age += fmt.Sprintf(" (x%d over %s)", count, p.since(cmp.Or(event.EventTime.Time, event.FirstTimestamp.Time)))
		}
		p.row(1, event.Type, event.Reason, age, cmp.Or(event.Source.Component, event.ReportingController), strings.TrimSpace(event.Message))
	}
}
