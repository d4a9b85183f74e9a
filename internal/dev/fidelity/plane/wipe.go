package plane

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
)

var wiped = map[string][]string{
	"": {"pods", "persistentvolumeclaims", "persistentvolumes", "nodes", "events", "secrets",
		"configmaps", "services", "replicationcontrollers", "resourcequotas", "limitranges"},
	"batch":               {"cronjobs", "jobs"},
	"apps":                {"statefulsets", "deployments", "replicasets", "daemonsets", "controllerrevisions"},
	snapshotGroup:         snapshotResources,
	"coordination.k8s.io": {"leases"},
	"storage.k8s.io": {"storageclasses", "volumeattachments", "csinodes", "csidrivers", "csistoragecapacities",
		"volumeattributesclasses"},
}

// Wipe removes the objects that a run has left behind, even those with finalizers. That is faster than starting a new
// plane. No group may be running.
func (p *Plane) Wipe() error {
	client, err := metadata.NewForConfig(p.Config)
	if err != nil {
		return err
	}
	for group, resources := range wiped {
		for _, resource := range resources {
			if err := p.wipe(client.Resource(schema.GroupVersionResource{Group: group, Version: "v1",
				Resource: resource}), resource); err != nil {
				return fmt.Errorf("wiping %s: %w", resource, err)
			}
		}
	}
	return p.wipeNamespaces()
}

func (p *Plane) wipe(resource metadata.Getter, name string) error {
	ownedByServer := name == "configmaps" || name == "leases"
	list, err := resource.List(p.ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, object := range list.Items {
		if ownedByServer && object.Namespace == metav1.NamespaceSystem || object.Labels["component"] == "apiserver" {
			continue
		}
		client := resource.Namespace(object.Namespace)
		if len(object.Finalizers) > 0 {
			_, err = client.Patch(p.ctx, object.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`),
				metav1.PatchOptions{})
			if err != nil {
				return err
			}
		}
		if err := client.Delete(p.ctx, object.Name, *metav1.NewDeleteOptions(0)); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

func (p *Plane) wipeNamespaces() error {
	client := p.Client.CoreV1().Namespaces()
	list, err := client.List(p.ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, namespace := range slices.DeleteFunc(list.Items, func(n corev1.Namespace) bool {
		return n.Name == metav1.NamespaceDefault || strings.HasPrefix(n.Name, "kube-")
	}) {
		namespace.ResourceVersion, namespace.Spec.Finalizers = "", nil
		if _, err := client.Finalize(p.ctx, &namespace, metav1.UpdateOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if err := client.Delete(p.ctx, namespace.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
