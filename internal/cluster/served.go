package cluster

import "k8s.io/apimachinery/pkg/runtime"

// servedState belongs to a cluster that clients outside the simulation use.
type servedState struct {
	// created holds the objects that clients have created since the last AfterClientWrite.
	created []runtime.Object
	// warnedOf counts the entries of Result.NotSimulated that the story has told.
	warnedOf int
}

// BeginServing starts the cluster for clients outside the simulation.
func (c *Cluster) BeginServing() {
	c.served = &servedState{}
	c.Up()
	c.host.BeginServing()
}

// AfterClientWrite gives a client's new objects their drivers. A served cluster has no verdict to wait for,
// so its story also tells at once what is not simulated.
func (c *Cluster) AfterClientWrite() {
	created := c.served.created
	c.served.created = nil
	c.host.AfterClientCreated(created)
	for _, what := range c.Result.NotSimulated[c.served.warnedOf:] {
		c.World.Note("warning", "not simulated: "+what)
	}
	c.served.warnedOf = len(c.Result.NotSimulated)
}
