package scenarios_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/rest"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/driver/faulty"
	"github.com/csisim/csisim/scenarios"
)

func TestARunThatTestsNothingIsUndecided(t *testing.T) {
	const unboundClaim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	waits := func(c *scenarios.Cluster) {
		c.Apply(unboundClaim)
		c.Settle()
	}
	binds := func(c *scenarios.Cluster) {
		c.ApplyFile("testdata/claim.yaml")
		c.Settle()
	}
	looks := func(c *scenarios.Cluster) { _, _ = c.Object("pvc/data") }
	asserts := func(c *scenarios.Cluster) { assertions.Count(c, "pvc", 1) }
	idleController := func(c *scenarios.Cluster) {
		c.Controller("idle", func(context.Context, *rest.Config) error { return nil })
	}
	otherDriver := func(c *scenarios.Cluster) {
		c.Mock(driver.MockConfig{})
		c.Install(faulty.Bug{}.Driver(driver.MockConfig{Name: "mine.example.com"}))
	}
	for _, test := range []struct {
		parts     []func(*scenarios.Cluster)
		undecided string
	}{
		{nil, "nothing was tested"},
		{[]func(*scenarios.Cluster){waits}, "nothing was tested"},
		{[]func(*scenarios.Cluster){waits, looks}, ""},
		{[]func(*scenarios.Cluster){waits, asserts}, ""},
		{[]func(*scenarios.Cluster){binds}, ""},
		{[]func(*scenarios.Cluster){idleController, binds, asserts}, "the controller idle"},
		{[]func(*scenarios.Cluster){otherDriver, binds}, "the driver mine.example.com"},
	} {
		result := scenarios.Play(func(c *scenarios.Cluster) {
			for _, part := range test.parts {
				part(c)
			}
		})
		assert.Empty(t, result.Failures)
		if test.undecided == "" {
			assert.True(t, result.Passed(), "%v %v", result.Undecided, result.BadInput)
		} else {
			assert.ErrorContains(t, result.Undecided, test.undecided)
		}
	}
}
