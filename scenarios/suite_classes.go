package scenarios

import (
	"context"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// suiteClass names the class of each kind that the stock workloads use.
const suiteClass = "suite"

// addSuiteClasses makes the classes that the workloads name, from the user's.
func (c *Cluster) addSuiteClasses() {
	classes, err := c.Client().StorageV1().StorageClasses().List(context.Background(), metav1.ListOptions{})
	c.must(err)
	model := storagev1.StorageClass{Provisioner: c.drivers[0].name}
	if at := slices.IndexFunc(classes.Items, func(class storagev1.StorageClass) bool { return class.Provisioner == model.Provisioner }); at >= 0 {
		model = classes.Items[at]
	} else if len(classes.Items) > 0 {
		c.rejectf("StorageClass %s is for %s, but the driver is %s", classes.Items[0].Name, classes.Items[0].Provisioner, model.Provisioner)
	}
	for _, name := range []string{suiteClass, "suite-late", "suite-retain"} {
		class := model.DeepCopy()
		class.ObjectMeta, class.ReclaimPolicy, class.VolumeBindingMode = metav1.ObjectMeta{Name: name}, nil, nil
		switch name {
		case "suite-late":
			class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
		case "suite-retain":
			class.ReclaimPolicy = new(corev1.PersistentVolumeReclaimRetain)
		}
		_, err := c.Client().StorageV1().StorageClasses().Create(context.Background(), class, metav1.CreateOptions{})
		c.must(err)
	}
}

// equipFor makes the further class that a workload needs. Made for all, it would start a sidecar in every run.
func (c *Cluster) equipFor(workload string) {
	d := c.drivers[0]
	switch family, _, _ := strings.Cut(workload, "-"); {
	case (family == "expand" || family == "modify") && !d.Resizes():
		c.fatalf("the driver can neither expand nor modify volumes")
	case family == "modify":
		c.addSuiteAttributes(d)
	case family == "snapshot" && !d.Snapshots():
		c.fatalf("the driver has no CREATE_DELETE_SNAPSHOT")
	case family == "snapshot":
		c.addSuiteSnapshotClass(d)
	}
}

func (c *Cluster) addSuiteAttributes(d *installedDriver) {
	client := c.Client().StorageV1().VolumeAttributesClasses()
	classes, err := client.List(context.Background(), metav1.ListOptions{})
	c.must(err)
	class := storagev1.VolumeAttributesClass{DriverName: d.name, Parameters: map[string]string{"tier": "gold"}}
	if at := slices.IndexFunc(classes.Items, func(own storagev1.VolumeAttributesClass) bool { return own.DriverName == d.name }); at >= 0 {
		class = classes.Items[at]
	} else if d.mock == nil {
		c.fatalf("the setup has no VolumeAttributesClass to say what the driver can modify")
	}
	class.ObjectMeta = metav1.ObjectMeta{Name: suiteClass}
	_, err = client.Create(context.Background(), &class, metav1.CreateOptions{})
	c.must(err)
}

func (c *Cluster) addSuiteSnapshotClass(d *installedDriver) {
	client := c.SnapshotClient().SnapshotV1().VolumeSnapshotClasses()
	classes, err := client.List(context.Background(), metav1.ListOptions{})
	c.must(err)
	class := snapshotv1.VolumeSnapshotClass{Driver: d.name}
	if at := slices.IndexFunc(classes.Items, func(own snapshotv1.VolumeSnapshotClass) bool { return own.Driver == d.name }); at >= 0 {
		class = classes.Items[at]
	}
	class.ObjectMeta, class.DeletionPolicy = metav1.ObjectMeta{Name: suiteClass}, snapshotv1.VolumeSnapshotContentDelete
	_, err = client.Create(context.Background(), &class, metav1.CreateOptions{})
	c.must(err)
}
