package cluster

import (
	"github.com/csisim/csisim/internal/release"
)

// Kubernetes chooses the release that the cluster simulates.
func (c *Cluster) Kubernetes(name string) {
	chosen, err := release.Parse(name)
	c.Must(err)
	c.actAs([]string{"kubernetes", string(chosen)}, func() {
		switch {
		case c.release == chosen:
		case c.release != "":
			c.Rejectf("the scenario asks for Kubernetes %s, but %s has been chosen already", chosen, c.release)
		case c.started:
			c.Rejectf("the release of Kubernetes must be chosen before the cluster starts")
		}
		c.setRelease(chosen)
	})
}

// ChosenRelease is empty if the run has the default release because nothing chose one.
func (c *Cluster) ChosenRelease() release.Release { return c.release }

func (c *Cluster) setRelease(chosen release.Release) {
	c.release = chosen
	c.World.SetKubernetes(chosen)
}
