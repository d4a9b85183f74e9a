package findings

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/csisim/csisim/driver"
)

// Most findings need only one object of each kind at a time.
const (
	className  = "standard"
	claimName  = "data"
	copyName   = "copy"
	podName    = "web"
	staticName = "static"
)

var (
	oneNode = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	size    = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
)

func (tc *testCluster) claimClient() corev1client.PersistentVolumeClaimInterface {
	return tc.Client.CoreV1().PersistentVolumeClaims(metav1.NamespaceDefault)
}

func (tc *testCluster) podClient() corev1client.PodInterface {
	return tc.Client.CoreV1().Pods(metav1.NamespaceDefault)
}

func (tc *testCluster) volumeClient() corev1client.PersistentVolumeInterface {
	return tc.Client.CoreV1().PersistentVolumes()
}

func create[T any](tc *testCluster, send func(context.Context, *T, metav1.CreateOptions) (*T, error), object *T) {
	tc.do(func() error {
		_, err := send(tc.ctx, object, metav1.CreateOptions{})
		return err
	})
}

func patch[T any](tc *testCluster, send func(context.Context, string, types.PatchType, []byte, metav1.PatchOptions,
	...string) (*T, error), name, text string) {
	tc.do(func() error {
		_, err := send(tc.ctx, name, types.StrategicMergePatchType, []byte(text), metav1.PatchOptions{})
		return err
	})
}

func list[T any](tc *testCluster, send func(context.Context, metav1.ListOptions) (*T, error)) *T {
	found, err := send(tc.ctx, metav1.ListOptions{})
	tc.do(func() error { return err })
	if err != nil {
		return new(T)
	}
	return found
}

func (tc *testCluster) delete(send func(context.Context, string, metav1.DeleteOptions) error, name string) {
	tc.do(func() error { return send(tc.ctx, name, metav1.DeleteOptions{}) })
}

func (tc *testCluster) addClass() {
	create(tc, tc.Client.StorageV1().StorageClasses().Create, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: className}, Provisioner: tc.mock.Name(), AllowVolumeExpansion: new(true),
	})
}

func (tc *testCluster) addClaim() { tc.addClaimFrom(claimName, nil) }

func (tc *testCluster) addClaimFrom(name string, source *corev1.TypedLocalObjectReference) {
	create(tc, tc.claimClient().Create, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new(className), AccessModes: oneNode,
			Resources: corev1.VolumeResourceRequirements{Requests: size}, DataSource: source,
		},
	})
}

func (tc *testCluster) addStaticVolume() {
	tc.do(func() error { return tc.mock.AddVolume(driver.Volume{ID: staticName}) })
	create(tc, tc.volumeClient().Create, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: staticName},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: className, AccessModes: oneNode, Capacity: size,
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: tc.mock.Name(), VolumeHandle: staticName}},
		},
	})
}

func (tc *testCluster) addPod(node string) {
	pod := newPod(podName, claimName)
	pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
	create(tc, tc.podClient().Create, pod)
}

// placePod creates a pod that names node-1, and so needs no scheduler.
func (tc *testCluster) placePod() {
	pod := newPod(podName, claimName)
	pod.Spec.NodeName = "node-1"
	create(tc, tc.podClient().Create, pod)
}

// runPod places a pod, and waits until it runs.
func (tc *testCluster) runPod() {
	tc.placePod()
	tc.await("the pod runs", tc.podRuns)
}

func (tc *testCluster) pods() []corev1.Pod { return list(tc, tc.podClient().List).Items }

func (tc *testCluster) podIsGone() bool { return len(tc.pods()) == 0 }

func (tc *testCluster) podRuns() bool {
	return slices.ContainsFunc(tc.pods(), func(p corev1.Pod) bool { return p.Status.Phase == corev1.PodRunning })
}

func (tc *testCluster) diskIsAttached() bool { return len(tc.mock.Attachments()) > 0 }

func (tc *testCluster) nothingIsAttached() bool {
	return len(tc.attachments()) == 0 && !tc.diskIsAttached()
}

func newPod(name, claim string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PodSpec{
			AutomountServiceAccountToken: new(false),
			Containers: []corev1.Container{{
				Name: "app", Image: "app", VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}},
			}},
			Volumes: []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
			}}},
		},
	}
}

func (tc *testCluster) claims() []corev1.PersistentVolumeClaim {
	return list(tc, tc.claimClient().List).Items
}

func (tc *testCluster) volumes() []corev1.PersistentVolume {
	return list(tc, tc.volumeClient().List).Items
}

func (tc *testCluster) attachments() []storagev1.VolumeAttachment {
	return list(tc, tc.Client.StorageV1().VolumeAttachments().List).Items
}

func (tc *testCluster) awaitBound() {
	tc.await("every claim is bound", func() bool {
		return !slices.ContainsFunc(tc.claims(),
			func(c corev1.PersistentVolumeClaim) bool { return c.Status.Phase != corev1.ClaimBound })
	})
}

func (tc *testCluster) addBoundClaim() {
	tc.addClaim()
	tc.awaitBound()
}

func (tc *testCluster) deleteClaim() { tc.deleteClaimNamed(claimName) }

func (tc *testCluster) deleteClaimNamed(name string) {
	tc.delete(tc.claimClient().Delete, name)
	tc.await("the claim is gone", func() bool {
		return !slices.ContainsFunc(tc.claims(), func(c corev1.PersistentVolumeClaim) bool { return c.Name == name })
	})
}

func (tc *testCluster) deletePod() {
	tc.delete(tc.podClient().Delete, podName)
	tc.await("the pod is gone", tc.podIsGone)
}

func (tc *testCluster) awaitNoVolume() {
	tc.await("the PersistentVolume is gone", func() bool { return len(tc.volumes()) == 0 })
}
