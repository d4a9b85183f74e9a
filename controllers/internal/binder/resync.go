package binder

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/sim"
)

// resync tells the simulator when the next resync has work to do, so that settling waits
// for it. Nothing in this file exists in the real controller, or changes what ours does:
// the timers are on a queue of their own, and start no sync.
type resync struct {
	timers queue
	next   func() time.Duration
	// awaited holds the time of the resync that each piece of unfinished work needs.
	awaited map[string]time.Time
}

func newResync(p *sim.Process, next func() time.Duration) *resync {
	r := &resync{timers: newQueue(p), next: next, awaited: map[string]time.Time{}}
	p.Work(r.timers, 1, func(_ context.Context, what string) error {
		if left := time.Until(r.awaited[what]); left > 0 {
			r.timers.AddAfter(what, left)
		} else {
			delete(r.awaited, what)
		}
		return nil
	})
	return r
}

func (r *resync) await(what string) {
	r.awaited[what] = time.Now().Add(r.next())
	r.timers.AddAfter(what, r.next())
}

// dismiss spares a settling world the wait for a resync that is no longer needed. A queue
// cannot cancel a timer, but an earlier one replaces it.
func (r *resync) dismiss(what string) {
	if _, ok := r.awaited[what]; ok {
		delete(r.awaited, what)
		r.timers.AddAfter(what, time.Nanosecond)
	}
}

// afterClaim looks at the claim, and at volumes that still count on it in vain.
func (c *controller) afterClaim(key string, failed bool) {
	claim := c.claims.byKey[key]
	if failed || claim != nil && !c.bound(claim) {
		c.resync.await("pvc/" + key)
	} else {
		c.resync.dismiss("pvc/" + key)
	}
	if claim != nil {
		c.awaitAbandoned(key, "")
	}
}

// awaitAbandoned looks for volumes that a claim has left behind, other than one already queued.
func (c *controller) awaitAbandoned(claimKey, queued string) {
	for _, name := range c.volumes.byClaim[claimKey] {
		volume := c.volumes.byName[name]
		if name != queued && !released(volume) && c.abandoned(volume) {
			c.resync.await("pv/" + name)
		}
	}
}

// afterVolume looks at the volume, and at claims that still count on it in vain.
func (c *controller) afterVolume(name string, failed bool) {
	if failed {
		c.resync.await("pv/" + name)
	} else {
		c.resync.dismiss("pv/" + name)
	}
	for _, key := range c.claims.byVolume[name] {
		if !c.bound(c.claims.byKey[key]) {
			c.resync.await("pvc/" + key)
		}
	}
}

func (c *controller) bound(claim *v1.PersistentVolumeClaim) bool {
	volume := c.volumes.byName[claim.Spec.VolumeName]
	return claim.Status.Phase == v1.ClaimBound &&
		volume != nil && volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID == claim.UID
}
