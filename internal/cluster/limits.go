package cluster

import "time"

// maxRunTime bounds a scenario's virtual time. Idle time is not free, because the controllers resync.
const maxRunTime = 30 * 24 * time.Hour

// timeLeft is how much longer the scenario may go on. An extra hour lets one advance take all of maxRunTime.
func (c *Cluster) timeLeft() time.Duration {
	const startup = time.Hour
	elapsed := c.Up().Now() - c.World.Trace()[0].Time
	return max(maxRunTime+startup-elapsed, 0)
}

// checkAdvance refuses at once what would otherwise be refused only at the limit.
func (c *Cluster) checkAdvance(d time.Duration) {
	if d > c.timeLeft() {
		c.refuseTime("advancing", d)
	}
}

func (c *Cluster) refuseTime(doing string, d time.Duration) {
	c.Invalidf("%s for %v takes the run past its limit of %d days of virtual time", doing, d, maxRunTime/(24*time.Hour))
}
