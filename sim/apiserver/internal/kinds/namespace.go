package kinds

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// These rules follow k8s.io/kubernetes/pkg/registry/core/namespace/strategy.go,
// k8s.io/kubernetes/pkg/registry/core/namespace/storage/storage.go and
// k8s.io/apiserver/pkg/admission/plugin/namespace/lifecycle/admission.go.

var namespaceRules = rules[*corev1.Namespace]{
	Traits:   Traits{ReturnDeleted: true, name: apivalidation.NameIsDNSLabel, recheck: []check{wholeObject, metadataChange}},
	defaults: defaultNamespace,
	prepareCreate: func(_ Cluster, namespace *corev1.Namespace) {
		defaultNamespace(namespace) // The name label is set again, because a generated name is known only now.
		if !slices.Contains(namespace.Spec.Finalizers, corev1.FinalizerKubernetes) {
			namespace.Spec.Finalizers = append(namespace.Spec.Finalizers, corev1.FinalizerKubernetes)
		}
	},
	validate: func(namespace *corev1.Namespace) field.ErrorList {
		var p problems
		for _, finalizer := range namespace.Spec.Finalizers {
			p.qualifiedName(specPath.Child("finalizers"), string(finalizer))
			p.add(validateFinalizerDomain(specPath.Child("finalizers"), string(finalizer))...)
		}
		return p.list
	},
	// Only the finalize subresource changes these.
	prepareUpdate: func(_ Cluster, namespace, old *corev1.Namespace) { namespace.Spec.Finalizers = old.Spec.Finalizers },
	validateStatus: func(_ Cluster, namespace, _ *corev1.Namespace) field.ErrorList {
		var p problems
		path, phase := statusPath.Child("Phase"), namespace.Status.Phase
		if namespace.DeletionTimestamp == nil && phase != corev1.NamespaceActive {
			p.invalid(path, phase, "may only be 'Active' if `deletionTimestamp` is empty")
		}
		if namespace.DeletionTimestamp != nil && phase != corev1.NamespaceTerminating {
			p.invalid(path, phase, "may only be 'Terminating' if `deletionTimestamp` is not empty")
		}
		return p.list
	},
	fields: func(namespace *corev1.Namespace) fields.Set {
		return fields.Set{"status.phase": string(namespace.Status.Phase)}
	},
}

func defaultNamespace(namespace *corev1.Namespace) {
	if namespace.Name != "" {
		metav1.SetMetaDataLabel(&namespace.ObjectMeta, corev1.LabelMetadataName, namespace.Name)
	}
	fillZero(&namespace.Status.Phase, corev1.NamespaceActive)
}

// HasSpecFinalizers reports whether object is a namespace that its controller has yet to finalize.
func HasSpecFinalizers(object Object) bool {
	namespace, ok := object.(*corev1.Namespace)
	return ok && len(namespace.Spec.Finalizers) > 0
}

// TerminateNamespace marks a namespace as terminating, after which nothing can be created in it.
func TerminateNamespace(namespace *corev1.Namespace) {
	fill(&namespace.DeletionTimestamp, metav1.Now())
	namespace.Status.Phase = corev1.NamespaceTerminating
}

// AdmitNamespace runs the NamespaceLifecycle admission plugin on a write.
func (k *Kind) AdmitNamespace(cluster Cluster, object Object, creating bool) error {
	if !k.Namespaced {
		return nil
	}
	name := object.GetNamespace()
	namespace, ok := cluster.Get(Namespaces, name).(*corev1.Namespace)
	if !ok {
		return apierrors.NewNotFound(Namespaces.GroupResource(), name)
	}
	if !creating || namespace.Status.Phase != corev1.NamespaceTerminating {
		return nil
	}
	err := apierrors.NewForbidden(k.GroupResource(), nameForAdmission(object),
		fmt.Errorf("unable to create new content in namespace %s because it is being terminated", name))
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{
		Type: corev1.NamespaceTerminatingCause, Message: fmt.Sprintf("namespace %s is being terminated", name),
		Field: "metadata.namespace",
	}}
	return err
}

// AdmitDelete runs the NamespaceLifecycle admission plugin on a deletion.
func (k *Kind) AdmitDelete(name string) error {
	if k.GroupVersionResource == Namespaces && slices.Contains([]string{metav1.NamespaceDefault,
		metav1.NamespaceSystem, metav1.NamespacePublic}, name) {
		return apierrors.NewForbidden(k.GroupResource(), name, errors.New("this namespace may not be deleted"))
	}
	return nil
}

// nameForAdmission is the name that admission errors show, even if the real one has not been generated yet.
func nameForAdmission(object Object) string {
	switch {
	case object.GetName() != "":
		return object.GetName()
	case object.GetGenerateName() != "":
		return object.GetGenerateName()
	default:
		return "Unknown"
	}
}
