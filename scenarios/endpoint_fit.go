package scenarios

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/endpoint/remote"
	"github.com/csisim/csisim/internal/manifest"
)

// Scenarios are written for a mock. This file fits them to a driver on a socket, and refuses what
// cannot be fitted. Each method does nothing in a cluster without an Endpoint.

const (
	defaultMock   = "mock.csi.io"
	noProvisioner = "kubernetes.io/no-provisioner"
)

// refuse is bad input in any order of events.
func (r *endpointRun) refuse(c *Cluster, place, format string, args ...any) {
	c.result.BadInput = fmt.Errorf("%s: %w", place, fmt.Errorf(format, args...))
	c.rejectAt(place, format, args...)
}

// start gives a new cluster the user's classes and secrets. They are no actions, and so no part of a saved failure.
func (r *endpointRun) start(c *Cluster) {
	if r == nil || len(r.objects) == 0 {
		return
	}
	outer := c.acting
	c.acting = true
	defer func() { c.acting = outer }()
	c.apply(c.prepareFor(r.objects))
	c.world.Settle()
	for _, object := range r.objects {
		if class, ok := object.Object.(*storagev1.StorageClass); ok {
			r.stock = append(r.stock, class.Name)
		}
	}
}

// makeWayFor removes a class of the Endpoint's that a manifest is about to replace, since its fields cannot be changed.
func (r *endpointRun) makeWayFor(c *Cluster, object runtime.Object) {
	if class, ok := object.(*storagev1.StorageClass); ok && r != nil && slices.Contains(r.stock, class.Name) {
		r.stock = slices.DeleteFunc(r.stock, func(name string) bool { return name == class.Name })
		c.world.Setup(func() {
			_ = c.world.Client().StorageV1().StorageClasses().Delete(context.Background(), class.Name, metav1.DeleteOptions{})
		})
	}
}

// fit gives manifests as they are to be applied.
func (r *endpointRun) fit(c *Cluster, objects []manifest.Object) []manifest.Object {
	if r == nil {
		return objects
	}
	objects = slices.Clone(objects)
	for i := range objects {
		object := &objects[i]
		switch typed := object.Object.(type) {
		case *storagev1.StorageClass:
			if typed.Provisioner == defaultMock {
				replace(object, r.classLike(typed))
			}
		case *storagev1.VolumeAttributesClass:
			if typed.DriverName == defaultMock {
				renamed := typed.DeepCopy()
				renamed.DriverName = r.Name()
				replace(object, renamed)
			}
		case *snapshotv1.VolumeSnapshotClass:
			if typed.Driver == defaultMock {
				renamed := typed.DeepCopy()
				renamed.Driver = r.Name()
				replace(object, renamed)
			}
		case *storagev1.CSIDriver:
			if typed.Name == defaultMock {
				renamed := typed.DeepCopy()
				renamed.Name = r.Name()
				replace(object, renamed)
			}
		}
		if field, objection := r.objection(c, object.Object); objection != "" {
			r.refuse(c, fmt.Sprintf("%s:%d", object.File, object.LineOf(field)), "%s", objection)
		}
	}
	return objects
}

func replace(object *manifest.Object, with runtime.Object) {
	object.Object = with
	object.JSON, _ = json.Marshal(with) // API types always encode.
}

func (r *endpointRun) classLike(class *storagev1.StorageClass) *storagev1.StorageClass {
	class = class.DeepCopy()
	class.Provisioner = r.Name()
	if r.model == nil {
		return class
	}
	model := r.model.DeepCopy()
	if model.Parameters != nil {
		maps.Copy(model.Parameters, class.Parameters)
		class.Parameters = model.Parameters
	}
	if class.MountOptions == nil {
		class.MountOptions = model.MountOptions
	}
	if class.AllowedTopologies == nil {
		class.AllowedTopologies = model.AllowedTopologies
	}
	return class
}

// objection says why an object does not suit the driver, and in which field.
func (r *endpointRun) objection(c *Cluster, object runtime.Object) (field, objection string) {
	class, isClass := object.(*storagev1.StorageClass)
	for _, name := range driversOf(object) {
		if name != r.Name() && name != noProvisioner {
			field = "spec"
			if isClass {
				field = "provisioner"
			}
			return field, fmt.Sprintf("%q is for the driver %s, but the one at %s is %s", object.(metav1.Object).GetName(), name, r.conn.Address, r.Name())
		}
	}
	pod := podSpecOf(object)
	switch node := cmp.Or(pod.NodeName, pod.NodeSelector[corev1.LabelHostname]); {
	case node != "" && r.nodes != nil && !slices.Contains(r.seats, node) && len(c.nodes) == len(r.nodes):
		return "spec", fmt.Sprintf("%q needs the node %s, %s", object.(metav1.Object).GetName(), node, noRoom(c))
	case isClass && class.Provisioner == r.Name() && !c.drivers[0].Provisions:
		return "provisioner", fmt.Sprintf("%s cannot provision: it has no Controller service with CREATE_DELETE_VOLUME. "+
			"Give it PersistentVolumes, in a class of %s or none", r.Name(), noProvisioner)
	}
	return r.foreignObjection(object)
}

// foreignObjection is objection for an object that names a volume or snapshot that the run did not make. What
// gets past it, such as a patch, is stopped at the connection.
func (r *endpointRun) foreignObjection(object runtime.Object) (field, objection string) {
	mayUse := func(id string) bool { return id == "" || r.run.MadeVolume(id) || slices.Contains(r.conn.Allowed, id) }
	switch object := object.(type) {
	case *corev1.PersistentVolume:
		id := handleOf(&object.Spec)
		if id != "" && !r.run.MadeVolume(id) && object.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
			return "spec.persistentVolumeReclaimPolicy",
				fmt.Sprintf("with the policy Delete, pv/%s could destroy the real volume %q, which this run did not make: use Retain", object.Name, id)
		}
		if !mayUse(id) {
			return "spec.csi.volumeHandle", fmt.Sprintf("pv/%s: %s", object.Name, remote.NotMade("volume", id))
		}
	case *storagev1.VolumeAttachment:
		if id := handleOf(object.Spec.Source.InlineVolumeSpec); !mayUse(id) {
			return "spec.source.inlineVolumeSpec", fmt.Sprintf("va/%s: %s", object.Name, remote.NotMade("volume", id))
		}
	case *snapshotv1.VolumeSnapshotContent:
		if id := ptr.Deref(object.Spec.Source.VolumeHandle, ""); !mayUse(id) {
			return "spec.source.volumeHandle", fmt.Sprintf("vsc/%s: %s", object.Name, remote.NotMade("volume", id))
		}
		switch id := ptr.Deref(object.Spec.Source.SnapshotHandle, ""); {
		case id == "" || r.run.MadeSnapshot(id):
		case object.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentDelete:
			return "spec.deletionPolicy",
				fmt.Sprintf("with the policy Delete, vsc/%s could destroy the real snapshot %q, which this run did not make: use Retain", object.Name, id)
		case !slices.Contains(r.conn.Allowed, id):
			return "spec.source.snapshotHandle", fmt.Sprintf("vsc/%s: %s", object.Name, remote.NotMade("snapshot", id))
		}
	}
	return "", ""
}

// handleOf is empty unless there is a CSI volume.
func handleOf(spec *corev1.PersistentVolumeSpec) string {
	if spec == nil || spec.CSI == nil {
		return ""
	}
	return spec.CSI.VolumeHandle
}

// warn tells of objects that a client has created, which cannot be refused. Calls about a volume that the run did not make
// still fail without reaching the driver.
func (r *endpointRun) warn(c *Cluster, objects []runtime.Object) {
	for _, object := range objects {
		if _, objection := r.objection(c, object); objection != "" {
			c.world.Note("warning", objection)
		}
	}
}

// seat makes a new node one of the driver's. A node that comes back is the one it was.
func (r *endpointRun) seat(c *Cluster, node string) {
	if r == nil || r.nodes == nil || slices.Contains(r.seats, node) {
		return
	}
	at := slices.IndexFunc(r.seats, func(name string) bool { return !slices.Contains(c.nodes, name) })
	if at < 0 {
		r.refuse(c, c.place(), "the scenario needs the node %s, %s", node, noRoom(c))
	}
	r.seats[at] = node
}

func noRoom(c *Cluster) string {
	return "but the driver has only " + strings.Join(c.nodes, ", ") + "; for more, use --controller-only with a --node-id for each"
}

func (r *endpointRun) checkPowerOff(c *Cluster) {
	if r != nil && !r.controllerOnly {
		r.refuse(c, c.place(), "the node of a driver on a socket cannot be stopped or deleted, since its mounts would stay; with --controller-only it can")
	}
}

func (r *endpointRun) checkNoMock(c *Cluster) {
	if r != nil {
		r.refuse(c, c.place(), "this scenario sets up a mock or a second driver, so it cannot run with the one at %s. "+
			"\"csisim suite\", \"lifecycle\" and \"generated\" suit any driver", r.conn.Address)
	}
}
