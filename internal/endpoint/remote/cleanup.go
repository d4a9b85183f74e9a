package remote

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// maxLeftovers keeps a search from filling the backend of a driver that cannot clean up.
const maxLeftovers = 10

// ErrInProgress is in the error of a clean-up that failed only because the driver was still at work when time ran out.
var ErrInProgress = errors.New("the driver was still at work when the time for cleaning up (--call-timeout) ran out")

// cleanUp undoes whatever the run has left, mounts first and volumes last. It is called outside the world.
func (r *Run) cleanUp() error {
	if r.answered != nil {
		<-r.answered
	}
	for resourceType := range volumeCreated + 1 {
		r.undoAll(resourceType)
	}
	// Some backends keep a snapshot or a volume for as long as a copy that was made from it.
	for before := -1; before != len(r.resources) && len(r.resources) > 0; {
		before = len(r.resources)
		r.undoAll(snapshotCreated)
		r.undoAll(volumeCreated)
	}
	r.c.mutex.Lock()
	left := r.left()
	r.c.unclean = slices.DeleteFunc(r.c.unclean, func(other *Run) bool { return other == r && len(left) == 0 })
	r.c.mutex.Unlock()
	// If the driver has gone away, that has been reported already.
	if len(left) == 0 || r.c.Trouble() != nil {
		return nil
	}
	if count := len(r.c.Left()); count >= maxLeftovers {
		r.c.halt(fmt.Errorf("%d things could not be cleaned up in the driver at %s, so no more are made", count, r.c.Address))
	}
	if !slices.ContainsFunc(r.resources, func(e *resource) bool { return e.problem != "" && !e.inProgress }) {
		return fmt.Errorf("%w, so the run left %s", ErrInProgress, strings.Join(left, "; and "))
	}
	return errors.New("the run left " + strings.Join(left, "; and "))
}

func (r *Run) undoAll(resourceType resourceType) {
	for _, e := range slices.Clone(r.resources) {
		// A resource is kept while something that could not be cleaned up depends on it.
		if e.resourceType == resourceType && !slices.ContainsFunc(r.resources,
			func(over *resource) bool { return over.dependsOn(e) }) {
			r.undo(e)
		}
	}
}

// sendUndo repeats the call that undoes an entry for as long as that may help.
func (r *Run) sendUndo(e *resource) (err error) {
	method := undoMethods[e.resourceType]
	// silent means that the driver did not answer in time, and gone that it does not listen.
	var silent, gone bool
	try := func() (over bool) {
		start := time.Now()
		_, err = r.call(method, e.undo, r.c.limit)
		code := status.Code(err)
		silent = time.Since(start) >= r.c.limit
		gone = code == codes.Unavailable && r.c.gone()
		return err == nil || code == codes.NotFound || silent || !isNonFinal(err) &&
			(e.reportedFailed || r.explains(e.undo, code))
	}
	over := try()
	// A few quick tries get past a flaky call, and a few more find a driver that is restarting.
	for tries := 1; !over && (tries < 3 || gone && tries < 6); tries++ {
		time.Sleep(25 * time.Millisecond << tries)
		over = try()
	}
	if !over && !gone {
		// An interruption does not end the clean-up.
		r.c.retryInRealTime(context.Background(), method, outcome{code: status.Code(err)}, func() bool { return try() || gone })
	}
	return err
}

func (r *Run) undo(e *resource) {
	err := r.sendUndo(e)
	r.c.mutex.Lock()
	defer r.c.mutex.Unlock()
	gone := status.Code(err) == codes.NotFound || e.reportedFailed
	if e.resourceType == volumeRequested || e.resourceType == snapshotRequested {
		switch status.Code(err) {
		case codes.AlreadyExists:
			// The name is unique to the run, so the run made the resource. Only an earlier answer can have given its
			// id.
			gone = slices.ContainsFunc(r.resources, func(other *resource) bool { return other.name == e.location })
		case codes.InvalidArgument, codes.OutOfRange, codes.ResourceExhausted:
			// A driver that had created the resource would have to return it, so it does not exist.
			gone = true
		default:
		}
	}
	e.inProgress = isNonFinal(err)
	switch answer := status.Convert(err); {
	case err == nil:
		e.problem = path.Base(undoMethods[e.resourceType]) + " gave no id"
	case gone:
		r.drop(e.key)
	default:
		e.problem = fmt.Sprintf("%s: %s: %s", path.Base(undoMethods[e.resourceType]), answer.Code(),
			r.credentials.Answer(answer.Message()))
	}
}

func (r *Run) left() (lines []string) {
	for _, e := range slices.SortedStableFunc(slices.Values(r.resources), func(a, b *resource) int {
		return int(a.resourceType - b.resourceType)
	}) {
		line := map[resourceType]string{
			published:         fmt.Sprintf("volume %q published at %s", e.id, e.location),
			staged:            fmt.Sprintf("volume %q staged at %s", e.id, e.location),
			attached:          fmt.Sprintf("volume %q attached to node %q", e.id, e.location),
			volumeRequested:   "perhaps a volume named " + e.location,
			snapshotRequested: "perhaps a snapshot named " + e.location,
			snapshotCreated:   fmt.Sprintf("snapshot %q, named %s", e.id, e.name),
			volumeCreated:     fmt.Sprintf("volume %q, named %s", e.id, e.name),
		}[e.resourceType]
		if e.problem != "" {
			line += " (" + e.problem + ")"
		}
		lines = append(lines, line)
	}
	return lines
}
