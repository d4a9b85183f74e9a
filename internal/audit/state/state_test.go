package state

import (
	"reflect"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/sim/trace"
)

func TestAQueryAddsNothingToTheState(t *testing.T) {
	steps := trace.Trace{{N: 1, Kind: trace.CSIRequest, Peer: "driver", Request: &csi.DeleteVolumeRequest{VolumeId: "1"}}}
	st := Replay(steps, Hooks{})
	driver := st.DriverOf("driver")
	volume := &corev1.PersistentVolume{}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{VolumeHandle: "2"}

	assert.False(t, driver.DiskWithID("1").ResourceAt(Attach, "node-1", "").IsPresent())
	assert.Nil(t, st.Node("node-1").Object())
	assert.Nil(t, st.DiskOf(volume))
	assert.Zero(t, st.DriverOf("other.csi.io/driver").Disks().Len())
	assert.Zero(t, driver.EmptyCSIName().Calls().Len())

	assert.True(t, reflect.DeepEqual(Replay(steps, Hooks{}), st))
}
