// Package operator is a small controller-runtime operator that knows nothing of csisim. Each
// Database gets a claim and a pod. Two bugs can be planted in it, for its tests to find.
package operator

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// Database is the operator's custom resource.
type Database struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec struct {
		Size  resource.Quantity `json:"size"`
		Image string            `json:"image,omitempty"`
	} `json:"spec"`
	Status struct {
		Phase string `json:"phase,omitempty"`
	} `json:"status,omitzero"`
}

// DatabaseList is a list of Databases.
type DatabaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Database `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (d *Database) DeepCopyObject() runtime.Object {
	copied := *d
	copied.ObjectMeta, copied.Spec.Size = *d.DeepCopy(), d.Spec.Size.DeepCopy()
	return &copied
}

// DeepCopyObject implements runtime.Object.
func (l *DatabaseList) DeepCopyObject() runtime.Object {
	copied := &DatabaseList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), Items: slices.Clone(l.Items)}
	for i := range copied.Items {
		copied.Items[i] = *l.Items[i].DeepCopyObject().(*Database)
	}
	return copied
}

// Scheme knows Databases and the built-in kinds.
var Scheme = runtime.NewScheme()

func init() {
	version := schema.GroupVersion{Group: "example.com", Version: "v1"}
	Scheme.AddKnownTypes(version, &Database{}, &DatabaseList{})
	metav1.AddToGroupVersion(Scheme, version)
	utilruntime.Must(scheme.AddToScheme(Scheme))
}
