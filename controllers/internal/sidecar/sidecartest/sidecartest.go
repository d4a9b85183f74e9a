// Package sidecartest runs a sidecar in a world that has nothing else but the mock driver, for the tests of its wiring.
package sidecartest

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/protobuf/proto"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/controllers/internal/sidecar"
	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/hosting"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

const (
	// DriverName is the name that the mock driver reports.
	DriverName = "mock.csi.io"
	// DriverProcess is the name of the mock driver's process.
	DriverProcess = string(names.Driver)
)

// Constructor is the function New of a sidecar's package.
type Constructor func(driver string, arguments ...string) (sidecar.Program, error)

// Cluster is a world with the mock driver. The tests create the objects that other controllers would.
type Cluster struct {
	*sim.World
	Backend *driver.Mock
	t       *testing.T
}

// Run starts the driver and calls test. The test fails if a sidecar's private fields are not as the wiring expects, or
// if a sidecar panics or leaves goroutines behind.
func Run(t *testing.T, config driver.MockConfig, test func(c *Cluster)) {
	t.Helper()
	result := sim.Run(sim.Config{}, func(w *sim.World) {
		c := &Cluster{World: w, Backend: driver.NewMock(config), t: t}
		w.Add(DriverProcess, hosting.OfMock(c.Backend, c.Backend.Driver()).Main(""))
		w.Start(DriverProcess)
		test(c)
	})
	assert.NoError(t, result.BadInput)
	assert.NoError(t, result.Undecided)
	assert.Empty(t, result.Leaked)
	for _, step := range result.Trace {
		assert.NotContains(t, step.Detail, "panic")
	}
}

// StartSidecar starts a sidecar as the named process, and lets half a second pass for its start-up.
func (c *Cluster) StartSidecar(process string, construct Constructor, arguments ...string) {
	c.t.Helper()
	program, err := construct(DriverProcess, arguments...)
	if !assert.NoError(c.t, err) {
		return
	}
	c.Add(process, program.Main)
	c.Start(process)
	c.Advance(500 * time.Millisecond)
}

// OK fails the test if an API request has failed.
func (c *Cluster) OK(_ any, err error) {
	c.t.Helper()
	assert.NoError(c.t, err)
}

// Steps lists a process's steps of one kind.
func (c *Cluster) Steps(process string, kind trace.Kind) []trace.Step {
	return slices.DeleteFunc(slices.Clone(c.Trace()), func(step trace.Step) bool {
		return step.Process != process || step.Kind != kind
	})
}

// Calls lists the CSI methods that a process has called.
func (c *Cluster) Calls(process string) []string {
	var methods []string
	for _, step := range c.Steps(process, trace.CSIRequest) {
		methods = append(methods, step.Verb)
	}
	return methods
}

// FirstExit gives the reason why a process first died, or "" if it has not.
func (c *Cluster) FirstExit(process string) string {
	if crashes := c.Steps(process, trace.Crash); len(crashes) > 0 {
		return crashes[0].Detail
	}
	return ""
}

// FirstCallDuration gives the time from a process's first call of a method until its reply or its deadline, in whole
// seconds. It is negative if no such call has ended.
func (c *Cluster) FirstCallDuration(process, method string) time.Duration {
	for _, reply := range c.Steps(process, trace.CSIReply) {
		if reply.Verb == method {
			return (reply.Time - c.Trace()[reply.Cause-1].Time).Round(time.Second)
		}
	}
	return -1
}

// FirstRequest gives the first CSI request of type T, or nil.
func FirstRequest[T proto.Message](c *Cluster) (request T) {
	for _, step := range c.Trace() {
		if found, ok := step.Request.(T); ok {
			return found
		}
	}
	return request
}

// Size gives an amount of storage as a claim or a volume has it.
func Size(quantity string) v1.ResourceList {
	return v1.ResourceList{v1.ResourceStorage: resource.MustParse(quantity)}
}

// AddVolume makes a 1Gi volume in the backend, and a PersistentVolume for it. Both are named "disk". The volume is
// bound to the claim, unless that is nil.
func (c *Cluster) AddVolume(claim *v1.PersistentVolumeClaim) {
	c.t.Helper()
	assert.NoError(c.t, c.Backend.AddVolume(driver.Volume{ID: "disk", Bytes: 1 << 30}))
	volume := &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "disk"}}
	volume.Spec.AccessModes, volume.Spec.Capacity = []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce}, Size("1Gi")
	volume.Spec.CSI = &v1.CSIPersistentVolumeSource{Driver: DriverName, VolumeHandle: "disk"}
	if claim != nil {
		volume.Spec.ClaimRef = &v1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	}
	c.OK(c.Client().CoreV1().PersistentVolumes().Create(context.Background(), volume, metav1.CreateOptions{}))
}

// AddBoundClaim makes the claim "data" with the given request, bound to the volume of AddVolume.
func (c *Cluster) AddBoundClaim(request string) {
	c.t.Helper()
	claims := c.Client().CoreV1().PersistentVolumeClaims(metav1.NamespaceDefault)
	claim := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data"}}
	claim.Spec.AccessModes = []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce}
	claim.Spec.VolumeName, claim.Spec.Resources.Requests = "disk", Size(request)
	claim, err := claims.Create(context.Background(), claim, metav1.CreateOptions{})
	if !assert.NoError(c.t, err) {
		return
	}
	c.AddVolume(claim)
	claim.Status.Phase, claim.Status.Capacity = v1.ClaimBound, Size("1Gi")
	c.OK(claims.UpdateStatus(context.Background(), claim, metav1.UpdateOptions{}))
}

// CheckDriverLoss checks that a sidecar waits for a driver that is down, and exits at its first call after the driver has
// died. addWork must create objects that make the sidecar call the driver.
func CheckDriverLoss(t *testing.T, construct Constructor, addWork func(*Cluster)) {
	Run(t, driver.MockConfig{NoTopology: true}, func(c *Cluster) {
		c.Crash(DriverProcess)
		c.StartSidecar("sidecar", construct)
		c.Advance(10 * time.Second)
		assert.Empty(t, c.Calls("sidecar"))

		c.Start(DriverProcess)
		c.Advance(2 * time.Second)
		assert.Contains(t, c.Calls("sidecar"), "GetPluginInfo")

		c.Crash(DriverProcess)
		c.Advance(time.Second)
		assert.Empty(t, c.FirstExit("sidecar"), "an idle sidecar does not notice")
		addWork(c)
		c.Advance(time.Second)
		assert.Contains(t, c.FirstExit("sidecar"), "lost connection to CSI driver")
	})
}

// CheckFailover checks that two replicas compete for the named Lease, that only its holder starts its informers, and
// that the other replica takes over when the holder dies.
func CheckFailover(t *testing.T, construct Constructor, role names.Role, lease string) {
	first, second := names.Process{Role: role}.String(), names.Process{Role: role, Replica: 1}.String()
	Run(t, driver.MockConfig{}, func(c *Cluster) {
		watches := func(process string) bool {
			return slices.ContainsFunc(c.Steps(process, trace.APIRequest), func(step trace.Step) bool {
				return step.Verb == "open-watch"
			})
		}
		c.StartSidecar(first, construct, "--leader-election")
		c.StartSidecar(second, construct, "--leader-election")
		c.Advance(20 * time.Second)
		assert.Equal(t, first, c.LeaseHolder(metav1.NamespaceDefault, lease))
		assert.True(t, watches(first), "the leader runs")
		assert.False(t, watches(second), "the standby does not run")

		c.Crash(first)
		c.Settle()
		assert.Equal(t, second, c.LeaseHolder(metav1.NamespaceDefault, lease))
		assert.True(t, watches(second), "the new leader runs")
	})
}

// LeaseHolder gives the identity on a Lease.
func (c *Cluster) LeaseHolder(namespace, name string) string {
	c.t.Helper()
	lease, err := c.Client().CoordinationV1().Leases(namespace).Get(context.Background(), name, metav1.GetOptions{})
	if !assert.NoError(c.t, err) {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}
