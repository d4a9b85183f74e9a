package binder

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim"
)

// Upstream: none. This file only informs the simulator, and changes nothing that the controller does.

// resync tells the simulator when the next resync has work to do, so that Settle waits for it. Its timers are on a
// queue of their own, and start no sync.
type resync struct {
	timers queue
	next   func() time.Duration
	// awaited holds the time of the resync that each piece of unfinished work needs.
	awaited map[string]time.Time
}

func newResync(p *sim.Process, next func() time.Duration) *resync {
	r := &resync{timers: newQueue(p), next: next, awaited: map[string]time.Time{}}
	p.Work(r.timers, 1, func(_ context.Context, work string) error {
		if left := time.Until(r.awaited[work]); left > 0 {
			r.timers.AddAfter(work, left)
		} else {
			delete(r.awaited, work)
		}
		return nil
	})
	return r
}

// await makes Settle wait for the next resync, on behalf of the named piece of work.
func (r *resync) await(work string) {
	r.awaited[work] = time.Now().Add(r.next())
	r.timers.AddAfter(work, r.next())
}

// cancel undoes await once the work is done. A queue cannot cancel a timer, but an earlier timer for the same key
// replaces it.
func (r *resync) cancel(work string) {
	if _, ok := r.awaited[work]; ok {
		delete(r.awaited, work)
		r.timers.AddAfter(work, time.Nanosecond)
	}
}

// afterClaim awaits the resync if the claim is not bound yet, or if a volume still points at it and should be
// released.
func (c *controller) afterClaim(key string, failed bool) {
	claim := c.claims.byKey[key]
	if failed || claim != nil && !c.bound(claim) {
		c.resync.await(names.PVC + "/" + key)
	} else {
		c.resync.cancel(names.PVC + "/" + key)
	}
	if claim != nil {
		c.awaitRelease(key, "")
	}
}

// awaitRelease awaits the resync for each volume that points at the claim and should be released, except for the
// volume that is already queued.
func (c *controller) awaitRelease(claimKey, queued string) {
	for _, name := range c.volumes.byClaim[claimKey] {
		volume := c.volumes.byName[name]
		if name != queued && !inReleasedPhase(volume) && c.isVolumeReleased(volume) {
			c.resync.await(names.PV + "/" + name)
		}
	}
}

// afterVolume awaits the resync if the volume's sync failed, or if a claim names the volume and is not bound to it.
func (c *controller) afterVolume(name string, failed bool) {
	if failed {
		c.resync.await(names.PV + "/" + name)
	} else {
		c.resync.cancel(names.PV + "/" + name)
	}
	for _, key := range c.claims.byVolume[name] {
		if !c.bound(c.claims.byKey[key]) {
			c.resync.await(names.PVC + "/" + key)
		}
	}
}

func (c *controller) bound(claim *v1.PersistentVolumeClaim) bool {
	volume := c.volumes.byName[claim.Spec.VolumeName]
	return claim.Status.Phase == v1.ClaimBound &&
		volume != nil && volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID == claim.UID
}
