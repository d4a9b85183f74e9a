package pasted

import (
	"cmp"
	"reflect"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/builtin"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/partial"
)

// form is how a text shows an object. A later form shows more.
type form int

const (
	// manifestForm is what a user wrote, and not what the cluster has.
	manifestForm form = iota
	tableForm
	describeForm
	cutForm
	wholeForm
)

// partialForms has the annotation of each form that is not whole.
var partialForms = map[form]string{manifestForm: partial.Cut, tableForm: partial.Table, describeForm: partial.Describe, cutForm: partial.Cut}

// view is what one place in a text shows of an object.
type view struct {
	object runtime.Object
	form   form
	// shown has the paths of the fields that are known even if they are zero.
	shown []string
	// listed is set if the object was printed with all others of its kind.
	listed bool
	file   string
	line   int
}

// draft is a view before its fields have types.
type draft struct {
	*node
	kind  string
	form  form
	shown []string
}

// show sets a field that is known even if it is empty.
func (d *draft) show(path, value string) {
	d.set(path, value)
	d.shown = append(d.shown, path)
}

func (d *draft) hasStatus() bool {
	return d.child("status") != nil && len(d.child("status").children) > 0
}

// edited matches the marks of a text from which something was removed, and that may be valid YAML all the same.
var edited = regexp.MustCompile(`(?i)^(?:(?:#|-|"?\w+"?:) *)?["']?` + omission + `["']?,?$|^"?uid"?: ["']?(?:xxx|\*\*\*|<|redacted)`)

// readManifests reads a text that is nothing but valid objects, in the same way as other commands do. It starts after some
// lines of the file.
func (r *reader) readManifests(content string, linesBefore int) bool {
	for text := range strings.Lines(content) {
		if text = strings.TrimSpace(text); len(text) < 80 && edited.MatchString(text) {
			return false
		}
	}
	objects, err := manifest.Parse([]byte(content), manifest.Source{File: r.file, Line: linesBefore})
	if err != nil {
		return false
	}
	first := len(r.views)
	for _, object := range objects {
		switch object.Object.(type) {
		case *manifest.DriverDefinition:
		case *eventsv1.Event:
			root := &node{line: object.Line}
			(&flowParser{reader: r, text: string(object.JSON)}).readValue(root, 0)
			r.addDocument(root, false)
		default:
			r.views = append(r.views, view{object: object.Object, form: formOf(object.Object, object.HasStatus(), false), file: r.file, line: object.Line})
		}
	}
	r.markListed(first, len(objects) > 1 && !r.command.filtered)
	return true
}

func (r *reader) markListed(from int, listed bool) {
	for i := range r.views[from:] {
		r.views[from+i].listed = listed
	}
}

// formOf tells how much YAML or JSON shows of an object.
func formOf(object runtime.Object, hasStatus, cut bool) form {
	meta, kind := object.(metav1.Object), object.GetObjectKind().GroupVersionKind().Kind
	stored := meta.GetUID() != "" || meta.GetResourceVersion() != ""
	switch {
	case !stored && !hasStatus && meta.GetDeletionTimestamp() == nil && kind != eventKind:
		return manifestForm
	case cut || !stored || isTruncated(object, hasStatus):
		return cutForm
	}
	return wholeForm
}

// isTruncated reports whether an object lacks a field that the API server always sets, and that kubectl prints near the end.
func isTruncated(object runtime.Object, hasStatus bool) bool {
	switch object := object.(type) {
	case *corev1.PersistentVolumeClaim:
		return object.Status.Phase == ""
	case *corev1.PersistentVolume:
		return object.Status.Phase == ""
	case *corev1.Pod:
		return object.Status.Phase == ""
	case *storagev1.VolumeAttachment, *corev1.Node:
		return !hasStatus
	}
	return false
}

// addDocument adds the objects of YAML or JSON. It returns false if the text does not look like any.
func (r *reader) addDocument(root *node, cut bool) (isObject bool) {
	list := root.child("items")
	if len(root.children) > 0 && root.children[0].isItem {
		list = root
	}
	if list == nil {
		return r.addFields(draft{node: root, form: wholeForm}, cut)
	}
	first := len(r.views)
	for _, item := range itemsOf(list) {
		// In a list from the API server, such as a PodList, the items have no kind of their own.
		if kind := strings.TrimSuffix(root.text("kind"), "List"); item.child("kind") == nil {
			item.set("kind", kind)
		}
		isObject = r.addDocument(item, cut) || isObject
	}
	r.markListed(first, !r.command.filtered)
	return isObject || root.child("apiVersion") != nil
}

// addFields adds an object whose tree has the fields of the API, as in YAML and in the description of most kinds.
func (r *reader) addFields(d draft, cut bool) (isObject bool) {
	if group, _, ok := strings.Cut(d.text("apiVersion"), "/"); ok && isCustomGroup(group) && d.text("kind") != "" {
		r.addCustom(d, cut)
		return true
	}
	hasSection := d.child("metadata") != nil || d.child("spec") != nil || d.child("status") != nil && d.text("status") == ""
	if written := d.text("kind"); written != "" && (hasSection || d.child("apiVersion") != nil && d.child("name") == nil) {
		d.kind = kindCalled(written)
		if d.kind == "" {
			// It has no bearing on volumes.
			return true
		}
	}
	d.kind = cmp.Or(d.kind, kindByFields(d.node))
	if d.kind == "" && (hasSection || d.child("finalizers") != nil || d.child("conditions") != nil) {
		d.kind = r.command.kind
	}
	info, known := infoOf(d.kind)
	if !known {
		if hasSection {
			r.notef(d.line, "not read: neither its fields nor a command tell the kind of this object")
		}
		return hasSection
	}
	isFragment := d.child("kind") == nil && d.child("apiVersion") == nil && d.child("name") == nil && d.at("metadata.name") == nil
	modernize(d.kind, d.node)
	goType := builtin.Scheme.AllKnownTypes()[info.version.WithKind(d.kind)]
	if isFlat(d.node) {
		nest(d.node, goType)
		cut = true
	}
	cut = adopt(d.node, goType) || cut
	if earlier := r.onlyEarlier(d.kind); isFragment && earlier.name != "" && r.command.name == "" && d.kind != eventKind {
		d.set("metadata.name", earlier.name).set("metadata.namespace", earlier.namespace)
	}
	d.markShown()
	if cut && d.form == wholeForm {
		d.form = cutForm
	}
	r.add(d)
	return true
}

// markShown lists the fields that were written with a value that may be zero.
func (d *draft) markShown() {
	for _, path := range []string{"spec.volumeName", "spec.storageClassName", "spec.nodeName", "status.attached"} {
		if field := d.at(path); field != nil && !placeholder.MatchString(field.value) && !field.isNull() {
			d.shown = append(d.shown, path)
		}
	}
}

// add gives a draft its types, and what the command above it says of it.
func (r *reader) add(d draft) reference {
	info, _ := infoOf(d.kind)
	named := reference{d.kind, d.text("metadata.namespace"), d.text("metadata.name")}
	if named.name == "" && r.command.kind == d.kind {
		named.name = r.command.name
	}
	if info.namespaced {
		named.namespace = cmp.Or(named.namespace, r.command.namespace)
	} else {
		named.namespace = ""
	}
	// Even a time that was blanked out says that the object is being deleted.
	if deleted := d.at("metadata.deletionTimestamp"); deleted != nil && !deleted.isNull() {
		if _, err := time.Parse(time.RFC3339, asRFC3339(deleted.value)); err != nil {
			deleted.value = timeAgo("")
		}
	}
	object, _ := builtin.Scheme.New(info.version.WithKind(d.kind)) // The scheme has all kinds of the table.
	complete := fill(reflect.ValueOf(object).Elem(), d.node)
	if field := d.firstMisfit(); field != nil && d.form == wholeForm {
		r.notef(field.line, "not read: %s cannot have this value, so the %s counts as incomplete", field.key, d.kind)
	}
	object.GetObjectKind().SetGroupVersionKind(info.version.WithKind(d.kind))
	object.(metav1.Object).SetName(named.name)
	object.(metav1.Object).SetNamespace(named.namespace)
	if d.form >= cutForm {
		d.form = formOf(object, d.hasStatus(), d.form == cutForm || !complete)
	}
	r.views = append(r.views, view{object: object, form: d.form, shown: d.shown, file: r.file, line: d.line})
	r.subject, r.header = reference{}, nil
	return named
}

func (r *reader) addCustom(d draft, cut bool) {
	var meta metav1.ObjectMeta
	cut = !fill(reflect.ValueOf(&meta).Elem(), d.ensure("metadata")) || cut
	object := &unstructured.Unstructured{Object: map[string]any{}}
	if fields, ok := untyped(d.node).(map[string]any); ok {
		object.Object = fields
	}
	object.Object["metadata"], _ = runtime.DefaultUnstructuredConverter.ToUnstructured(&meta) // API types always convert.
	object.SetAPIVersion(d.text("apiVersion"))
	object.SetKind(d.text("kind"))
	r.views = append(r.views, view{object: object, form: min(d.form, formOf(object, d.hasStatus(), cut)), file: r.file, line: d.line})
}
