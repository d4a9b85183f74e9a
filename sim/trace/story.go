package trace

import (
	"io"

	"github.com/csisim/csisim/internal/render"
)

// WriteStory writes the run as text in aligned columns: the virtual time, the process, what it did, and the result.
//
// By default the story shows only what changed or failed. A request and its reply share a line, and retries that fail
// in the same way are counted instead of repeated. A verbose story numbers the steps and shows every retry. It also
// shows the cluster's setup, watch events, reads, writes that changed nothing, the CSI handshake and idle time.
func (t Trace) WriteStory(w io.Writer, verbose bool) error { return render.WriteStory(w, t, verbose) }

// About returns the steps that concern an object, or any object that was related to it at some time. A claim is related
// to its volume, to that volume's attachments, snapshots and CSI calls, and to the pods that use the claim. The result
// also has the crashes, freezes and restarts of the processes involved. The name in ref may be a glob, or empty for
// every object of the kind.
//
// The steps keep their numbers, so in the result step N is not at index N-1.
func (t Trace) About(ref Ref) Trace { return render.About(t, ref) }
