package scheduler_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

const noStorage = "0/2 nodes are available: 2 node(s) did not have enough free storage." + hopeless

func (c *cluster) trackCapacity(tracks bool) {
	c.t.Helper()
	c.ok(c.Client().StorageV1().CSIDrivers().Create(ctx, &storagev1.CSIDriver{
		ObjectMeta: metav1.ObjectMeta{Name: driver}, Spec: storagev1.CSIDriverSpec{StorageCapacity: &tracks},
	}, create))
}

// addCapacity gives the class "late" 1Gi in zone b, unless change says otherwise.
func (c *cluster) addCapacity(change func(*storagev1.CSIStorageCapacity)) {
	c.t.Helper()
	capacity := &storagev1.CSIStorageCapacity{
		ObjectMeta: metav1.ObjectMeta{Name: "room"}, StorageClassName: "late", Capacity: size("1Gi"),
		NodeTopology: &metav1.LabelSelector{MatchLabels: map[string]string{zone: "b"}},
	}
	change(capacity)
	c.ok(c.Client().StorageV1().CSIStorageCapacities("default").Create(ctx, capacity, create))
}

func size(text string) *resource.Quantity { return new(resource.MustParse(text)) }

// placement is the node that is selected for the claim "data", or else why "pod" has none.
func (c *cluster) placement() string {
	c.t.Helper()
	c.Advance(time.Second)
	if node := c.selectedNode("data"); node != "" {
		return node
	}
	return c.outcome("pod")
}

func TestStorageCapacity(t *testing.T) {
	type object = storagev1.CSIStorageCapacity
	for name, test := range map[string]struct {
		change func(*object)
		want   string
	}{
		"just enough":              {func(*object) {}, "node-2"},
		"too little":               {func(o *object) { o.Capacity = size("1023Mi") }, noStorage},
		"no size":                  {func(o *object) { o.Capacity = nil }, noStorage},
		"a smaller maximum size":   {func(o *object) { o.MaximumVolumeSize = size("1Mi") }, noStorage},
		"a larger maximum size":    {func(o *object) { o.Capacity, o.MaximumVolumeSize = size("0"), size("1Gi") }, "node-2"},
		"another class":            {func(o *object) { o.StorageClassName = "other" }, noStorage},
		"no topology is no node":   {func(o *object) { o.NodeTopology = nil }, noStorage},
		"an empty topology is all": {func(o *object) { o.NodeTopology = &metav1.LabelSelector{} }, "node-1"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.addCapacity(test.change)
				c.trackCapacity(true)
				c.addClaim(newClaim("data", "late"))
				c.addPod(newPod("pod", "data"))
				assert.Equal(t, test.want, c.placement())
				if events, _ := c.events("pod"); test.want != noStorage {
					assert.Empty(t, events, "the pod was tried before the capacities were listed")
				}
			})
		})
	}
}

func TestOnlyMoreCapacityRequeuesAPod(t *testing.T) {
	run(t, func(c *cluster) {
		c.trackCapacity(true)
		c.addCapacity(func(o *storagev1.CSIStorageCapacity) { o.Capacity = size("2Mi") })
		c.addClaim(newClaim("data", "late"))
		c.Settle()
		c.addPod(newPod("pod", "data"))
		for _, stage := range []struct {
			size, want string
			failures   int
		}{{"2Mi", noStorage, 1}, {"1Mi", noStorage, 1}, {"3Mi", noStorage, 2}, {"1Gi", "node-2", 2}} {
			patch := []byte(`{"capacity":"` + stage.size + `"}`)
			c.ok(c.Client().StorageV1().CSIStorageCapacities("default").Patch(ctx, "room", types.MergePatchType, patch,
				metav1.PatchOptions{}))
			assert.Equal(t, stage.want, c.placement(), stage.size)
			events, _ := c.events("pod")
			assert.Len(t, events, stage.failures, stage.size)
		}
	})
}

func TestAnExistingVolumeNeedsNoCapacity(t *testing.T) {
	run(t, func(c *cluster) {
		c.trackCapacity(true)
		c.addVolume(newVolume("disk", "late", "1Gi"))
		c.addClaim(newClaim("data", "late"))
		assert.Equal(t, "node-1", c.schedule(newPod("pod", "data")))
	})
}

func TestCapacityIsWatchedOnlyForADriverThatTracksIt(t *testing.T) {
	for tracks, want := range map[bool]string{false: "node-1", true: noStorage} {
		steps := runWith(t, sim.Config{}, func(c *cluster) {
			c.trackCapacity(tracks)
			c.addClaim(newClaim("data", "late"))
			c.addPod(newPod("pod", "data"))
			assert.Equal(t, want, c.placement())
		})
		assert.Equal(t, tracks, slices.ContainsFunc(steps, func(step trace.Step) bool {
			return step.Object.Kind == "csistoragecapacity"
		}))
	}
}
