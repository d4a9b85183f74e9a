package findings

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/driver"
)

// attempts bounds the repeats of a race that nothing outside a sidecar can decide.
const attempts = 80

// answerLate does the work, and answers only when the caller has given up.
func answerLate(ctx context.Context, _ int, serve func()) error {
	serve()
	<-ctx.Done()
	return status.FromContextError(ctx.Err()).Err()
}

func serveAfter(ctx context.Context, turn <-chan struct{}, serve func()) error {
	select {
	case <-turn:
		serve()
		return nil
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
}

// createInDoubt leaves a claim whose volume exists, unknown to the provisioner.
func (s *stage) createInDoubt() {
	s.gate.set("CreateVolume", answerLate)
	s.addClaim()
	s.await("the backend has the volume", func() bool { return len(s.mock.Volumes()) == 1 })
}

// expectLeak lets the driver answer at once again, so that any retry would end the leak.
func (s *stage) expectLeak() string {
	s.gate.set("CreateVolume", nil)
	var leaked []driver.Volume
	s.ends("a volume has no PersistentVolume", func() bool {
		volumes := s.volumes()
		leaked = slices.DeleteFunc(s.mock.Volumes(), func(disk driver.Volume) bool {
			return slices.ContainsFunc(volumes, func(v corev1.PersistentVolume) bool { return v.Spec.CSI.VolumeHandle == disk.ID })
		})
		return len(leaked) > 0
	}, func() bool { return len(s.mock.Volumes()) == len(s.claims()) })
	return fmt.Sprintf("%d volume in the backend has no PersistentVolume", len(leaked))
}

func leakBoundElsewhere(s *stage) string {
	s.startAll(retry)
	s.createInDoubt()
	s.addStaticVolume()
	s.awaitBound()
	s.awaitSilence()
	return s.expectLeak()
}

func leakClassDeleted(s *stage) string {
	s.startAll(retry)
	s.createInDoubt()
	s.deleteClaim()
	s.delete(s.Client.StorageV1().StorageClasses().Delete, className)
	s.awaitSilence()
	return s.expectLeak()
}

// awaitSilence gives the provisioner time to hear the news, and a call that is under way time to end.
func (s *stage) awaitSilence() { s.within(3*retry, func() bool { return false }) }

func leakTimeoutRestart(s *stage) string {
	first := s.startAll(patience)
	s.createInDoubt()
	first.Stop()
	s.deleteClaim()
	s.gate.set("CreateVolume", nil)
	s.do(s.startDriver(patience).Ready)
	return s.expectLeak()
}

// createTwice changes a claim during its CreateVolume, until the provisioner makes a second call
// after the first one's success. It holds that call back until release is called.
func (s *stage) createTwice() (attempt int, release func()) {
	for attempt = 1; attempt <= attempts && s.err == nil; attempt++ {
		first, second := make(chan struct{}), make(chan struct{})
		s.gate.set("CreateVolume", func(ctx context.Context, nth int, serve func()) error {
			if nth == 1 {
				return serveAfter(ctx, first, serve)
			}
			return serveAfter(ctx, second, serve)
		})
		s.addClaim()
		s.await("CreateVolume is called", func() bool { return s.gate.count("CreateVolume") > 0 })
		patch(s, s.claimClient().Patch, claimName, `{"metadata":{"annotations":{"touched":"yes"}}}`)
		time.Sleep(100 * time.Millisecond)
		close(first)
		s.awaitBound()
		if s.within(retry/4, func() bool { return s.gate.count("CreateVolume") > 1 }) {
			return attempt, func() { close(second) }
		}
		close(second)
		s.deleteClaim()
		s.awaitNoVolume()
	}
	s.expect("CreateVolume was repeated", false)
	return attempt, func() {}
}

func doubleCreateVolume(s *stage) string {
	s.startAll(patience)
	attempt, release := s.createTwice()
	release()
	return fmt.Sprintf("CreateVolume was repeated after a success, for claim %d", attempt)
}

func leakRecreateAfterDelete(s *stage) string {
	s.startAll(patience)
	_, release := s.createTwice()
	var name string
	for _, volume := range s.volumes() {
		name = volume.Name
	}
	// A finalizer stretches the moment for which the PersistentVolume is Terminating.
	patch(s, s.volumeClient().Patch, name, `{"metadata":{"finalizers":["example.com/slow"]}}`)
	s.deleteClaim()
	s.await("the provisioner has let go", func() bool {
		volumes := s.volumes()
		return len(volumes) == 1 && len(volumes[0].Finalizers) == 1
	})
	s.awaitSilence()
	s.expect("DeleteVolume emptied the backend", len(s.mock.Volumes()) == 0)
	release()
	s.awaitSilence()
	patch(s, s.volumeClient().Patch, name, `{"metadata":{"finalizers":null}}`)
	s.awaitNoVolume()
	return s.expectLeak()
}

func leakDeleteByName(s *stage) string {
	s.startAll(patience)
	for attempt := 1; attempt <= attempts && s.err == nil; attempt++ {
		_, release := s.createTwice()
		second := make(chan struct{})
		s.gate.set("DeleteVolume", func(ctx context.Context, nth int, serve func()) error {
			if nth == 2 {
				return serveAfter(ctx, second, serve)
			}
			serve()
			return nil
		})
		s.deleteClaim()
		s.awaitNoVolume()
		twice := s.within(retry/4, func() bool { return s.gate.count("DeleteVolume") > 1 })
		if !twice {
			close(second)
		}
		release()
		s.await("the volume is made again", func() bool { return len(s.mock.Volumes()) == 1 || s.gate.count("DeleteVolume") > 1 && !twice })
		if twice {
			s.await("the namesake is saved", func() bool { return len(s.volumes()) == 1 })
			close(second)
			s.awaitNoVolume()
			// A third sync, from a cache that is behind once more, may still delete the new volume.
			if !s.within(retry, func() bool { return len(s.mock.Volumes()) == 0 }) {
				return fmt.Sprintf("%s, at attempt %d", s.expectLeak(), attempt)
			}
		}
		s.await("the namesake is reclaimed", func() bool { return len(s.mock.Volumes())+len(s.volumes()) == 0 })
	}
	s.expect("both calls were repeated for one claim", false)
	return ""
}

func doubleDeleteVolume(s *stage) string {
	s.startAll(patience)
	return s.repeated("DeleteVolume", func() {})
}

// repeated takes claims through their lives until a method is called twice for one of them.
func (s *stage) repeated(method string, use func()) string {
	for attempt := 1; attempt <= attempts && s.err == nil; attempt++ {
		s.gate.set(method, nil)
		s.addClaim()
		s.awaitBound()
		use()
		s.deleteClaim()
		s.awaitNoVolume()
		if s.within(retry/4, func() bool { return s.gate.count(method) > 1 }) {
			return fmt.Sprintf("%s was called %d times with no fault, for claim %d", method, s.gate.count(method), attempt)
		}
	}
	s.expect(method+" was repeated", false)
	return ""
}
