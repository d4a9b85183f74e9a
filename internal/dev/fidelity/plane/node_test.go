//go:build kubelet

package plane

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/driver"
)

// TestNode takes a pod with a file system and a block device through each thing that can happen to a node.
func TestNode(t *testing.T) {
	ctx := t.Context()
	programs, err := Find(ctx, os.Stdout)
	require.NoError(t, err)
	kubelet, err := BuildKubelet(ctx)
	require.NoError(t, err)
	p, err := Start(ctx, programs, t.ArtifactDir(), MutableAttachLimits)
	require.NoError(t, err)
	defer func() { require.NoError(t, p.Stop()) }()
	group := p.Group()
	defer group.Stop()

	mock := driver.NewMock(driver.MockConfig{NoAttach: true})
	_, err = p.Client.StorageV1().CSIDrivers().Create(ctx, &storagev1.CSIDriver{
		ObjectMeta: metav1.ObjectMeta{Name: mock.Name()}, Spec: storagev1.CSIDriverSpec{AttachRequired: new(false)},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	var mutex sync.Mutex
	calls := map[string]int{}
	d := mock.Driver()
	d.Interceptors = append(d.Interceptors,
		func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			response, err := handler(ctx, request)
			mutex.Lock()
			defer mutex.Unlock()
			if err == nil {
				calls[path.Base(info.FullMethod)]++
			}
			return response, err
		})
	await := func(what string, holds func() bool) {
		t.Helper()
		require.Eventually(t, holds, 2*time.Minute, 200*time.Millisecond, what)
		t.Log(what)
	}
	called := func(method string, times int) func() bool {
		return func() bool {
			mutex.Lock()
			defer mutex.Unlock()
			return calls[method] == times
		}
	}
	require.NoError(t, group.StartControllers(Controllers{Resync: time.Second}))
	node, err := group.AddNode(kubelet, NodeConfig{Name: "node-1", Drivers: []driver.Driver{d}})
	require.NoError(t, err)
	require.NoError(t, group.Ready())

	pods := p.Client.CoreV1().Pods(metav1.NamespaceDefault)
	_, err = pods.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Spec: corev1.PodSpec{
		Volumes: []corev1.Volume{
			addVolume(t, p, mock, "files", corev1.PersistentVolumeFilesystem), addVolume(t, p, mock, "disk", corev1.PersistentVolumeBlock),
		},
		Containers: []corev1.Container{{Name: "app", Image: "app",
			VolumeMounts:  []corev1.VolumeMount{{Name: "files", MountPath: "/files"}},
			VolumeDevices: []corev1.VolumeDevice{{Name: "disk", DevicePath: "/disk"}},
		}},
	}}, metav1.CreateOptions{})
	require.NoError(t, err)
	runs := func(restarts int32) func() bool {
		return func() bool {
			pod, err := pods.Get(ctx, "app", metav1.GetOptions{})
			return err == nil && slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
				return s.Ready && s.RestartCount == restarts
			})
		}
	}
	registered := func(drivers int) func() bool {
		return func() bool {
			csiNode, err := p.Client.StorageV1().CSINodes().Get(ctx, "node-1", metav1.GetOptions{})
			return err == nil && len(csiNode.Spec.Drivers) == drivers
		}
	}
	await("the pod runs", runs(0))

	require.NoError(t, node.KillKubelet())
	require.NoError(t, node.StartKubelet())
	await("a new kubelet publishes again", called("NodePublishVolume", 4))
	require.True(t, runs(0)(), "the container outlives the kubelet")

	require.NoError(t, node.PowerOff())
	require.Empty(t, mock.Mounts())
	require.NoError(t, node.PowerOn())
	await("the container restarts after a reboot", runs(1))
	await("the volumes are published after a reboot", called("NodePublishVolume", 6))

	require.NoError(t, node.DeletePluginPod())
	await("the driver is unregistered", registered(0))
	require.NoError(t, node.CreatePluginPod())
	await("the driver is registered", registered(1))

	require.NoError(t, node.CrashPlugin())
	require.NoError(t, pods.Delete(ctx, "app", metav1.DeleteOptions{}))
	require.Never(t, func() bool { return len(mock.Mounts()) < 4 || !registered(1)() }, 5*time.Second, time.Second)
	require.NoError(t, node.StartPlugin())
	await("the pod goes", func() bool {
		_, err := pods.Get(ctx, "app", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	await("both volumes are unstaged", called("NodeUnstageVolume", 2))
	require.Empty(t, mock.Mounts())

	require.NoError(t, node.Remove())
	require.NoDirExists(t, filepath.Dir(node.Root()))
}

// addVolume makes a volume with its PV and PVC.
func addVolume(t *testing.T, p *Plane, mock *driver.Mock, name string, mode corev1.PersistentVolumeMode) corev1.Volume {
	t.Helper()
	require.NoError(t, mock.AddVolume(driver.Volume{ID: name, Bytes: 1 << 30}))
	meta, size := metav1.ObjectMeta{Name: name}, corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	access := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	_, err := p.Client.CoreV1().PersistentVolumes().Create(t.Context(), &corev1.PersistentVolume{
		ObjectMeta: meta, Spec: corev1.PersistentVolumeSpec{Capacity: size, AccessModes: access, VolumeMode: &mode,
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: mock.Name(), VolumeHandle: name},
			}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = p.Client.CoreV1().PersistentVolumeClaims(metav1.NamespaceDefault).Create(t.Context(), &corev1.PersistentVolumeClaim{
		ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: name, AccessModes: access, VolumeMode: &mode,
			Resources: corev1.VolumeResourceRequirements{Requests: size}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
	}}
}
