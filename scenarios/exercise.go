package scenarios

// noteLook records that a scenario in Go has read the cluster's state, which it does to assert something.
// A script's commands read it for other reasons too.
func (c *Cluster) noteLook() {
	if c.line == "" && !c.acting {
		c.asserted = true
	}
}
