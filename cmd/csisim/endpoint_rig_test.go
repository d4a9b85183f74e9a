//go:build unix

package main

import (
	"context"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/csisim/csisim/driver"
)

// realDriver is the mock on a socket, as a driver in another language would be.
type realDriver struct {
	*driver.Mock
	t       *testing.T
	address string
	stop    context.CancelFunc

	mutex sync.Mutex
	calls []string
}

// meddler sees each call before the driver does, which handle lets it.
type meddler func(ctx context.Context, request any, handle func() (any, error)) (any, error)

// socketPath is short, as t.TempDir's paths may not be.
func socketPath(t *testing.T) string {
	folder, err := os.MkdirTemp("", "csi")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	return filepath.Join(folder, "csi.sock")
}

func startDriver(t *testing.T, meddle meddler, changes ...func(*driver.Driver)) *realDriver {
	path := socketPath(t)
	listener, err := net.Listen("unix", path)
	require.NoError(t, err)
	ctx, stop := context.WithCancel(context.Background())
	d := &realDriver{Mock: driver.NewMock(driver.MockConfig{Name: "disks.example.com"}), t: t, address: "unix://" + path, stop: stop}
	served := d.Driver()
	served.Interceptors = []grpc.UnaryServerInterceptor{d.intercept(meddle)}
	for _, change := range changes {
		change(&served)
	}
	ended := make(chan error)
	go func() { ended <- driver.Serve(ctx, served, "machine-a", listener) }()
	t.Cleanup(func() {
		stop()
		assert.NoError(t, <-ended)
	})
	return d
}

func (d *realDriver) intercept(meddle meddler) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		if method := path.Base(info.FullMethod); strings.HasSuffix(method, "Volume") {
			d.mutex.Lock()
			d.calls = append(d.calls, method)
			d.mutex.Unlock()
		}
		if meddle == nil {
			return handler(ctx, request)
		}
		return meddle(ctx, request, func() (any, error) { return handler(context.WithoutCancel(ctx), request) })
	}
}

// heard gives the calls about volumes so far.
func (d *realDriver) heard() []string {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return slices.Clone(d.calls)
}

func (d *realDriver) csisim(stdin, line string, more ...string) (status int, stdout, stderr string) {
	return csisim(stdin, slices.Concat(strings.Fields(line), more, []string{"--endpoint", d.address})...)
}

func (d *realDriver) assertEmpty() {
	d.t.Helper()
	assert.Empty(d.t, d.Volumes())
	assert.Empty(d.t, d.Attachments())
	assert.Empty(d.t, d.Mounts())
}

func manifestFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "class.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

const (
	retainingClass = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: standard}, provisioner: disks.example.com, reclaimPolicy: Retain}\n---\n"
	dataClaim      = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {storageClassName: standard, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
`
	webPod = `{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],
  containers: [{name: app, image: app, volumeMounts: [{name: data, mountPath: /data}]}]}}
---
`
	staticVolume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: old}, spec: {storageClassName: standard, accessModes: [ReadWriteOnce],
  capacity: {storage: 1Gi}, csi: {driver: disks.example.com, volumeHandle: precious}, persistentVolumeReclaimPolicy: Retain}}
---
`
	password    = "correct-horse-battery"
	secretClass = `{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: storage}, stringData: {password: ` + password + `}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: standard}
provisioner: disks.example.com
parameters:
  tier: gold
  csi.storage.k8s.io/provisioner-secret-name: login
  csi.storage.k8s.io/provisioner-secret-namespace: storage
---
`
)
