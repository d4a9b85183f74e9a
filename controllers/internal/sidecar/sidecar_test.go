package sidecar_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/csisim/csisim/controllers/internal/sidecar"
	"github.com/csisim/csisim/controllers/internal/sidecar/sidecartest"
	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// minimal is a sidecar that connects to its driver, and reports when it becomes the leader.
func minimal(leading func(process string)) sidecartest.Constructor {
	return func(driverProcess string, arguments ...string) (sidecar.Program, error) {
		set, err := parse(arguments...)
		return sidecar.NewProgram(set, func(p *sim.Process) {
			sidecar.Connect(p, driverProcess, time.Second)
			sidecar.Lead(p, set, "lock", func() {
				leading(p.Name())
				<-p.Context().Done()
			})
		}), err
	}
}

func TestAFailedProbeEndsTheSidecar(t *testing.T) {
	sidecartest.Run(t, driver.MockConfig{}, func(c *sidecartest.Cluster) {
		probe, err := tracedata.ParseSelector("attacher Probe")
		assert.NoError(t, err)
		c.AddRule(&sim.Rule{Selector: probe, Failure: &trace.Failure{Code: "Internal", Message: "broken"}})
		c.StartSidecar("attacher", minimal(func(string) { t.Error("the sidecar went on") }))
		assert.Regexp(t, "Failed to probe the CSI driver: .*broken", c.FirstExit("attacher"))
	})
}

func TestWithoutAnElectionEveryReplicaRuns(t *testing.T) {
	sidecartest.Run(t, driver.MockConfig{}, func(c *sidecartest.Cluster) {
		var leaders []string
		construct := minimal(func(process string) { leaders = append(leaders, process) })
		c.StartSidecar("attacher", construct)
		c.StartSidecar("attacher-2", construct)
		assert.Equal(t, []string{"attacher", "attacher-2"}, leaders)
		assert.Empty(t, c.Steps("attacher", trace.APIRequest))
	})
}

func TestAFrozenLeaderIsReplacedAndExitsAfterItsThaw(t *testing.T) {
	const first, second = "other.csi.io/attacher", "other.csi.io/attacher-2"
	sidecartest.Run(t, driver.MockConfig{}, func(c *sidecartest.Cluster) {
		var leaders []string
		construct := minimal(func(process string) { leaders = append(leaders, process) })
		for _, process := range []string{first, second} {
			c.StartSidecar(process, construct, "--leader-election", "--leader-election-namespace=kube-system")
		}
		c.Settle()
		assert.Equal(t, []string{first}, leaders)
		assert.Less(t, c.Now(), 5*time.Second, "Settle does not wait for the renewals of a decided election")

		c.Freeze(first)
		c.Settle()
		assert.Equal(t, []string{first, second}, leaders, "Settle waits for the failover")
		assert.Equal(t, "attacher-2", c.LeaseHolder("kube-system", "lock"))

		c.Thaw(first)
		assert.Empty(t, c.FirstExit(first), "the old leader does not know yet")
		c.Advance(16 * time.Second)
		assert.NotEmpty(t, c.FirstExit(first))
		assert.Empty(t, c.FirstExit(second))
	})
}
