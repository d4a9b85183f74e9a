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

// Most plays have one object of each kind at a time.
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

func (s *stage) claimClient() corev1client.PersistentVolumeClaimInterface {
	return s.Client.CoreV1().PersistentVolumeClaims(metav1.NamespaceDefault)
}

func (s *stage) podClient() corev1client.PodInterface {
	return s.Client.CoreV1().Pods(metav1.NamespaceDefault)
}

func (s *stage) volumeClient() corev1client.PersistentVolumeInterface {
	return s.Client.CoreV1().PersistentVolumes()
}

func create[T any](s *stage, send func(context.Context, *T, metav1.CreateOptions) (*T, error), object *T) {
	s.do(func() error {
		_, err := send(s.ctx, object, metav1.CreateOptions{})
		return err
	})
}

func patch[T any](s *stage, send func(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (*T, error), name, text string) {
	s.do(func() error {
		_, err := send(s.ctx, name, types.StrategicMergePatchType, []byte(text), metav1.PatchOptions{})
		return err
	})
}

func list[T any](s *stage, send func(context.Context, metav1.ListOptions) (*T, error)) *T {
	found, err := send(s.ctx, metav1.ListOptions{})
	s.do(func() error { return err })
	if err != nil {
		return new(T)
	}
	return found
}

func (s *stage) delete(send func(context.Context, string, metav1.DeleteOptions) error, name string) {
	s.do(func() error { return send(s.ctx, name, metav1.DeleteOptions{}) })
}

func (s *stage) addClass() {
	create(s, s.Client.StorageV1().StorageClasses().Create, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: className}, Provisioner: s.mock.Name(), AllowVolumeExpansion: new(true),
	})
}

func (s *stage) addClaim() { s.addClaimFrom(claimName, nil) }

func (s *stage) addClaimFrom(name string, source *corev1.TypedLocalObjectReference) {
	create(s, s.claimClient().Create, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new(className), AccessModes: oneNode, Resources: corev1.VolumeResourceRequirements{Requests: size}, DataSource: source,
		},
	})
}

func (s *stage) addStaticVolume() {
	s.do(func() error { return s.mock.AddVolume(driver.Volume{ID: staticName}) })
	create(s, s.volumeClient().Create, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: staticName},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: className, AccessModes: oneNode, Capacity: size,
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: s.mock.Name(), VolumeHandle: staticName}},
		},
	})
}

func (s *stage) addPod(node string) {
	create(s, s.podClient().Create, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: podName},
		Spec: corev1.PodSpec{
			NodeSelector: map[string]string{corev1.LabelHostname: node},
			Containers:   []corev1.Container{{Name: "app", Image: "app"}},
			Volumes: []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimName},
			}}},
		},
	})
}

func (s *stage) claims() []corev1.PersistentVolumeClaim { return list(s, s.claimClient().List).Items }

func (s *stage) volumes() []corev1.PersistentVolume { return list(s, s.volumeClient().List).Items }

func (s *stage) attachments() []storagev1.VolumeAttachment {
	return list(s, s.Client.StorageV1().VolumeAttachments().List).Items
}

func (s *stage) awaitBound() {
	s.await("every claim is bound", func() bool {
		return !slices.ContainsFunc(s.claims(), func(c corev1.PersistentVolumeClaim) bool { return c.Status.Phase != corev1.ClaimBound })
	})
}

func (s *stage) deleteClaim() { s.deleteClaimNamed(claimName) }

func (s *stage) deleteClaimNamed(name string) {
	s.delete(s.claimClient().Delete, name)
	s.await("the claim is gone", func() bool {
		return !slices.ContainsFunc(s.claims(), func(c corev1.PersistentVolumeClaim) bool { return c.Name == name })
	})
}

func (s *stage) deletePod() {
	s.delete(s.podClient().Delete, podName)
	s.await("the pod is gone", func() bool { return len(list(s, s.podClient().List).Items) == 0 })
}

func (s *stage) awaitNoVolume() {
	s.await("the PersistentVolume is gone", func() bool { return len(s.volumes()) == 0 })
}
