package credential

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/sim/trace"
)

// stripper gives the editor that puts placeholders in the place of credentials.
func (s *Set) stripper() *editor {
	return &editor{
		credential: s.hide, other: s.hideCopy, message: func(text string) string { return s.text(text, byKubernetes) },
	}
}

// Object gives an object without its credentials, and remembers them. It is a copy if there were any.
func (s *Set) Object(object runtime.Object) runtime.Object {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.object(object)
}

func (s *Set) object(object runtime.Object) runtime.Object {
	meta, ok := object.(metav1.Object)
	if !ok {
		return object
	}
	s.noteNames(meta.GetName(), meta.GetNamespace())
	e := s.stripper()
	switch typed := object.(type) {
	case *corev1.Secret:
		e.secret = secretPlace(meta.GetNamespace(), meta.GetName())
	case *corev1.Node:
		s.noteNames(slices.Collect(maps.Values(typed.Labels))...)
	case *storagev1.StorageClass:
		s.noteNames(typed.Provisioner)
	case runtime.Unstructured:
		if s.isPlainDefinition(typed) && !s.annotationsMayHaveCredential(meta) {
			return typed
		}
		object := object.DeepCopyObject()
		e.custom = isCustom(object.GetObjectKind().GroupVersionKind().Group)
		e.object(object.(runtime.Unstructured).UnstructuredContent())
		if e.changed {
			return object
		}
		return typed
	}
	if !s.mayHaveCredential(object) {
		return object
	}
	// API types always convert, and so does one in which only strings have changed.
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	e.object(fields)
	if !e.changed {
		return object
	}
	stripped := reflect.New(reflect.TypeOf(object).Elem()).Interface().(runtime.Object)
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, stripped)
	return stripped
}

func secretPlace(namespace, name string) string {
	return trace.Ref{Kind: "secret", Namespace: namespace, Name: name}.String()
}

func isCustom(group string) bool {
	return strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
}

// isPlainDefinition reports whether an object is a CRD that cannot have a credential. It saves copying the schemas, which
// are large.
func (s *Set) isPlainDefinition(object runtime.Unstructured) bool {
	isDefinition := object.GetObjectKind().GroupVersionKind().Group == "apiextensions.k8s.io"
	return isDefinition && len(s.patternsByFirstByte) == 0 && !s.schemaMayHaveCredential("", object.UnstructuredContent())
}

// schemaMayHaveCredential looks for the defaults and examples that have fields, and for messages that give a password.
func (s *Set) schemaMayHaveCredential(name string, value any) bool {
	isSample := name == "default" || name == "example"
	switch value := value.(type) {
	case string:
		return name == "message" && s.text(value, byKubernetes) != value
	case []any:
		return isSample || slices.ContainsFunc(value, func(item any) bool { return s.schemaMayHaveCredential(name, item) })
	case map[string]any:
		for name, field := range value {
			if isSample || s.schemaMayHaveCredential(name, field) {
				return true
			}
		}
	}
	return false
}

func (s *Set) annotationsMayHaveCredential(object metav1.Object) bool {
	for key, value := range object.GetAnnotations() {
		if key == corev1.LastAppliedConfigAnnotation || isManifestCopy(value) || s.withoutKnown(value, byKubernetes) != value {
			return true
		}
	}
	return false
}

// mayHaveCredential is a quick test that saves converting the objects that a run writes most often, which would slow a
// search.
func (s *Set) mayHaveCredential(object runtime.Object) bool {
	if s.annotationsMayHaveCredential(object.(metav1.Object)) {
		return true
	}
	switch object := object.(type) {
	case *corev1.Node, *storagev1.CSINode, *storagev1.CSIStorageCapacity, *coordinationv1.Lease:
		return false
	case *corev1.PersistentVolumeClaim:
		return len(object.Status.Conditions) > 0
	case *corev1.Pod:
		return podMayHaveCredential(&object.Spec)
	case *corev1.PersistentVolume:
		source := object.Spec.CSI
		return source == nil || len(object.Spec.MountOptions) > 0 || object.Status.Message != "" ||
			s.anyIn(inAttributes, source.VolumeAttributes)
	case *storagev1.VolumeAttachment:
		status := object.Status
		return object.Spec.Source.InlineVolumeSpec != nil || status.AttachError != nil || status.DetachError != nil ||
			s.anyIn(inAttachment, status.AttachmentMetadata)
	}
	return true
}

func podMayHaveCredential(pod *corev1.PodSpec) bool {
	configured := func(c corev1.Container) bool {
		return len(c.Env)+len(c.Args)+len(c.Command) > 0 || c.Lifecycle != nil ||
			cmp.Or(c.LivenessProbe, c.ReadinessProbe, c.StartupProbe) != nil
	}
	inline := func(v corev1.Volume) bool { return v.CSI != nil || v.FlexVolume != nil }
	return slices.ContainsFunc(pod.Containers, configured) || slices.ContainsFunc(pod.InitContainers, configured) ||
		len(pod.EphemeralContainers) > 0 || slices.ContainsFunc(pod.Volumes, inline)
}

func (s *Set) anyIn(place string, entries map[string]string) bool {
	e := s.stripper()
	return slices.ContainsFunc(slices.Sorted(maps.Keys(entries)), func(key string) bool {
		return e.entry(slot{place, key}, entries[key]) != entries[key]
	})
}

// Template gives the JSON of a pod template without its credentials, the same at every call. A name that is a
// hash of this is the same in a saved failure, which has only the placeholders.
func (s *Set) Template(template *corev1.PodTemplateSpec) json.RawMessage {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	written, _ := json.Marshal(template) // API types always encode.
	if s.templates == nil {
		s.templates = map[string][]byte{}
	}
	if s.templates[string(written)] == nil {
		stripped := s.object(&corev1.PodTemplate{Template: *template}).(*corev1.PodTemplate)
		s.templates[string(written)], _ = json.Marshal(&stripped.Template)
	}
	return s.templates[string(written)]
}
