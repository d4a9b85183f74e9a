package suite

import (
	"cmp"
	"context"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/cluster"
)

// suiteClass names the class of each kind that the built-in workloads use.
const suiteClass = "suite"

// suiteClasses names the StorageClasses of the built-in workloads.
var suiteClasses = []string{suiteClass, "suite-late", "suite-retain"}

// addSuiteClasses makes the classes that the workloads name, from the user's.
func addSuiteClasses(c *cluster.Cluster) {
	list, err := c.Client().StorageV1().StorageClasses().List(context.Background(), metav1.ListOptions{})
	c.Must(err)
	var classes []*storagev1.StorageClass
	for i := range list.Items {
		classes = append(classes, &list.Items[i])
	}
	driver := c.Drivers()[0].Name
	model := modelClass(driver, classes, written[*corev1.PersistentVolumeClaim](c.Trace()))
	if model == nil && len(classes) > 0 {
		c.Rejectf("StorageClass %s is for %s, but the driver is %s", classes[0].Name, classes[0].Provisioner, driver)
	}
	model = cmp.Or(model, &storagev1.StorageClass{Provisioner: driver})
	removeModelClaims(c)
	for _, name := range suiteClasses {
		class := model.DeepCopy()
		class.ObjectMeta, class.ReclaimPolicy = metav1.ObjectMeta{Name: name}, nil
		switch name {
		case "suite-late":
			class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
		case "suite-retain":
			class.ReclaimPolicy = new(corev1.PersistentVolumeReclaimRetain)
		}
		_, err := c.Client().StorageV1().StorageClasses().Create(context.Background(), class, metav1.CreateOptions{})
		c.Must(err)
	}
}

// modelClass is the driver's class that a claim of the setup names, or else its first by name. It may be nil.
func modelClass(driver string, classes []*storagev1.StorageClass, claims []*corev1.PersistentVolumeClaim) (model *storagev1.StorageClass) {
	for _, class := range classes {
		if class.Provisioner != driver {
			continue
		}
		if len(claims) > 0 && ptr.Deref(claims[0].Spec.StorageClassName, "") == class.Name {
			return class
		}
		if model == nil || class.Name < model.Name {
			model = class
		}
	}
	return model
}

// removeModelClaims deletes the setup's claims, which only say what the workloads' are to be like.
// One that a pod uses stays, as part of the setup.
func removeModelClaims(c *cluster.Cluster) {
	claims, err := c.Client().CoreV1().PersistentVolumeClaims("").List(context.Background(), metav1.ListOptions{})
	c.Must(err)
	if len(claims.Items) == 0 {
		return
	}
	c.Settle()
	pods, err := c.Client().CoreV1().Pods("").List(context.Background(), metav1.ListOptions{})
	c.Must(err)
	for _, claim := range claims.Items {
		inUse := slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
			return pod.Namespace == claim.Namespace && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
				return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim.Name
			})
		})
		if !inUse {
			c.Delete("pvc/" + claim.Namespace + "/" + claim.Name)
		}
	}
	c.Settle()
}

// addClassFor makes the further class that a workload needs. Made for all, it would start a sidecar in every run.
func addClassFor(c *cluster.Cluster, workload string) {
	switch {
	case inFamily(workload, "modify"):
		addSuiteAttributes(c, c.Drivers()[0])
	case inFamily(workload, "snapshot"):
		addSuiteSnapshotClass(c, c.Drivers()[0])
	}
}

func addSuiteAttributes(c *cluster.Cluster, d *cluster.Driver) {
	client := c.Client().StorageV1().VolumeAttributesClasses()
	classes, err := client.List(context.Background(), metav1.ListOptions{})
	c.Must(err)
	// A driver that does not know this parameter refuses it, and the workload then asks for the user's own class.
	class := storagev1.VolumeAttributesClass{DriverName: d.Name, Parameters: map[string]string{"tier": "gold"}}
	if at := slices.IndexFunc(classes.Items, func(own storagev1.VolumeAttributesClass) bool { return own.DriverName == d.Name }); at >= 0 {
		class = classes.Items[at]
	}
	class.ObjectMeta = metav1.ObjectMeta{Name: suiteClass}
	_, err = client.Create(context.Background(), &class, metav1.CreateOptions{})
	c.Must(err)
}

func addSuiteSnapshotClass(c *cluster.Cluster, d *cluster.Driver) {
	client := c.SnapshotClient().SnapshotV1().VolumeSnapshotClasses()
	classes, err := client.List(context.Background(), metav1.ListOptions{})
	c.Must(err)
	class := snapshotv1.VolumeSnapshotClass{Driver: d.Name}
	if at := slices.IndexFunc(classes.Items, func(own snapshotv1.VolumeSnapshotClass) bool { return own.Driver == d.Name }); at >= 0 {
		class = classes.Items[at]
	}
	class.ObjectMeta, class.DeletionPolicy = metav1.ObjectMeta{Name: suiteClass}, snapshotv1.VolumeSnapshotContentDelete
	_, err = client.Create(context.Background(), &class, metav1.CreateOptions{})
	c.Must(err)
}
