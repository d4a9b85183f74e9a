package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	csitranslation "k8s.io/csi-translation-lib"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/manifest"
)

// Bare manifests were written for some other cluster. This file gives them what they take
// for granted: their drivers, their topology label and their namespaces.

// ApplyManifests sets the cluster up for manifests that come without a script, and applies them.
func (c *Cluster) ApplyManifests(objects []manifest.Object) { c.ApplyObjects(c.prepareFor(objects)) }

// prepareFor sets the cluster up for manifests, and gives them as they are to be applied.
func (c *Cluster) prepareFor(objects []manifest.Object) []manifest.Object {
	if manifest.IsDump(objects) {
		c.rejectAt(objects[0].File, noSearchInDump)
	}
	objects = c.withoutUndefined(c.host.Fit(objects))
	var plain []runtime.Object
	for i := range objects {
		if err := objects[i].Outdated; err != nil {
			c.Say(fmt.Sprintf("%v. Here they are read as those.", err))
			objects[i].Outdated = nil
		}
		if class, ok := objects[i].Object.(*storagev1.StorageClass); ok {
			if renamed := c.withCSIProvisioner(class); renamed != class {
				objects[i].Object = renamed
				objects[i].JSON, _ = json.Marshal(renamed) // API types always encode.
			}
		}
		plain = append(plain, objects[i].Object)
	}
	c.installMocksFor(plain)

	// Namespaces and drivers come first, wherever they stand in the files.
	slices.SortStableFunc(objects, func(a, b manifest.Object) int { return applyRank(a.Object) - applyRank(b.Object) })
	present := map[string]bool{}
	for _, object := range objects {
		if namespace, ok := object.Object.(*corev1.Namespace); ok {
			present[namespace.Name] = true
		}
		if _, request := c.locate(object); request.Namespace != "" && !present[request.Namespace] {
			present[request.Namespace] = true
			if found, _ := c.Object("namespace/" + request.Namespace); found == nil {
				// If the name is bad, the object in it is refused, with its line.
				namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: request.Namespace}}
				_, _ = c.Client().CoreV1().Namespaces().Create(context.Background(), namespace, metav1.CreateOptions{})
			}
		}
	}
	c.manifests = objects
	return objects
}

// withoutUndefined lets manifests run without their custom resources that they do not define, such as a chart's ServiceMonitor.
func (c *Cluster) withoutUndefined(objects []manifest.Object) []manifest.Object {
	defined := map[string]bool{}
	for _, object := range objects {
		if definition, ok := object.Object.(*unstructured.Unstructured); ok && definition.GetKind() == "CustomResourceDefinition" {
			group, _, _ := unstructured.NestedString(definition.Object, "spec", "group")
			defined[group] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(objects), func(object manifest.Object) bool {
		kind := object.GetObjectKind().GroupVersionKind()
		_, custom := object.Object.(*unstructured.Unstructured)
		_, served := c.World.Server().ResourceForKind(kind)
		undefined := custom && !served && !defined[kind.Group]
		if undefined {
			c.noteUnsimulatedIn(object.Object)
		}
		return undefined
	})
}

func applyRank(object runtime.Object) int {
	switch object.(type) {
	case *corev1.Namespace, *storagev1.CSIDriver, *storagev1.StorageClass, *snapshotv1.VolumeSnapshotClass:
		return 0
	}
	return 1
}

// withCSIProvisioner renames an in-tree provisioner, or one such as rancher.io/local-path,
// which no CSI driver can be called.
func (c *Cluster) withCSIProvisioner(class *storagev1.StorageClass) *storagev1.StorageClass {
	renamed := class.DeepCopy()
	if migrated, err := csitranslation.New().GetCSINameFromInTreeName(class.Provisioner); err == nil {
		renamed.Provisioner = migrated
	} else if !strings.HasPrefix(class.Provisioner, "kubernetes.io/") {
		renamed.Provisioner = strings.ReplaceAll(class.Provisioner, "/", ".")
	}
	if renamed.Provisioner == class.Provisioner {
		return class
	}
	c.Say(fmt.Sprintf("%s is not a CSI driver, so here it is called %s.", class.Provisioner, renamed.Provisioner))
	return renamed
}

func (c *Cluster) installMocksFor(objects []runtime.Object) {
	key, zones := topologyOf(objects)
	for _, object := range objects {
		for _, name := range DriversOf(object) {
			config := driver.MockConfig{Name: name, TopologyKey: key, Zones: map[string]string{}}
			if name == "" || c.driverNamed(name) != nil || config.Validate() != nil {
				continue
			}
			for i, node := range c.nodes {
				if len(zones) > 0 {
					config.Zones[node] = zones[i%len(zones)]
				}
			}
			config.NoAttach = slices.ContainsFunc(objects, func(other runtime.Object) bool {
				spec, ok := other.(*storagev1.CSIDriver)
				return ok && spec.Name == name && spec.Spec.AttachRequired != nil && !*spec.Spec.AttachRequired
			})
			c.Mock(config)
			if name != DefaultMock {
				c.NoteUnsimulated("the driver " + name + ", which is replaced by a mock")
			}
		}
	}
}

// DriversOf names the CSI drivers that an object refers to.
func DriversOf(object runtime.Object) (found []string) {
	switch object := object.(type) {
	case *storagev1.StorageClass:
		return []string{object.Provisioner}
	case *snapshotv1.VolumeSnapshotClass:
		return []string{object.Driver}
	case *snapshotv1.VolumeSnapshotContent:
		return []string{object.Spec.Driver}
	case *storagev1.VolumeAttachment:
		return []string{object.Spec.Attacher}
	case *corev1.PersistentVolume:
		if object.Spec.CSI != nil {
			return []string{object.Spec.CSI.Driver}
		}
	}
	for _, volume := range PodSpecOf(object).Volumes {
		if volume.CSI != nil {
			found = append(found, volume.CSI.Driver)
		}
	}
	return found
}

// MakesPods reports whether an object is a pod, or a workload whose pods are simulated.
func MakesPods(object manifest.Object) bool { return len(PodSpecOf(object.Object).Containers) > 0 }

// PodSpecOf gives the spec of a pod or of a workload's pods. For any other object it is empty.
func PodSpecOf(object runtime.Object) *corev1.PodSpec {
	switch object := object.(type) {
	case *corev1.Pod:
		return &object.Spec
	case *appsv1.Deployment:
		return &object.Spec.Template.Spec
	case *appsv1.StatefulSet:
		return &object.Spec.Template.Spec
	}
	return &corev1.PodSpec{}
}

// topologyOf finds the first topology label that objects select nodes by, and its values.
func topologyOf(objects []runtime.Object) (key string, values []string) {
	consider := func(candidate string, more []string) {
		if key == "" && strings.HasPrefix(candidate, "topology.") {
			key = candidate
		}
		for _, value := range more {
			if candidate == key && !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
	}
	for _, object := range objects {
		labels := PodSpecOf(object).NodeSelector
		for _, label := range slices.Sorted(maps.Keys(labels)) {
			consider(label, []string{labels[label]})
		}
		var selector *corev1.NodeSelector
		if class, ok := object.(*storagev1.StorageClass); ok {
			for _, term := range class.AllowedTopologies {
				for _, expression := range term.MatchLabelExpressions {
					consider(expression.Key, expression.Values)
				}
			}
		} else if volume, ok := object.(*corev1.PersistentVolume); ok && volume.Spec.NodeAffinity != nil {
			selector = volume.Spec.NodeAffinity.Required
		} else if affinity := PodSpecOf(object).Affinity; affinity != nil && affinity.NodeAffinity != nil {
			selector = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		}
		if selector == nil {
			continue
		}
		for _, term := range selector.NodeSelectorTerms {
			for _, expression := range term.MatchExpressions {
				if expression.Operator == corev1.NodeSelectorOpIn || expression.Operator == corev1.NodeSelectorOpExists {
					consider(expression.Key, expression.Values)
				}
			}
		}
	}
	return key, values
}
