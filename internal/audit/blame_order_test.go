package audit_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/csisim/csisim/internal/audit"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

// landLate makes the latest write a late one.
func (b *builder) landLate() { b.steps[len(b.steps)-1].Detail = tracedata.Late }

// sentBy changes the sender of the latest write.
func (b *builder) sentBy(process string) { b.steps[len(b.steps)-1].Process = process }

func TestALateWriteExcusesOnlyUpstream(t *testing.T) {
	detachMounted := func(lateWriter, deleter string) func(*builder) {
		return func(b *builder) {
			b.staged()
			b.attachment("a", "attached")
			b.sentBy(lateWriter)
			b.landLate()
			b.attachment("a", "deleted")
			b.sentBy(deleter)
			b.call("ControllerUnpublishVolume", "OK", trace.Detached)
		}
	}
	for name, c := range map[string]struct {
		play    func(*builder)
		warning bool
	}{
		"upstream alone":                 {detachMounted("attacher", "attach-detach"), true},
		"a controller's late write":      {detachMounted("backup", "attach-detach"), false},
		"a controller asks for the harm": {detachMounted("attacher", "backup"), false},
		"the driver detaches unasked": {func(b *builder) {
			b.attached()
			b.landLate()
			b.do(trace.Detached)
		}, false},
	} {
		b := newBuilder()
		c.play(b)
		if findings := audit.Judge(b.steps, true).Findings; assert.NotEmpty(t, findings, name) {
			assert.Equal(t, c.warning, findings[0].Warning, "%s: %+v", name, findings)
			assert.Empty(t, findings[0].Bug, name)
		}
	}
}

func TestAStaleListExcusesOnlyWhatItLacked(t *testing.T) {
	orphan := func(lacksIt bool, kind string) func(*builder) {
		return func(b *builder) {
			b.bound()
			asOf := len(b.steps)
			b.pod("a")
			b.attachment("a", "attached")
			b.call("ControllerPublishVolume", "OK", trace.Attached)
			b.dropPod()
			if !lacksIt {
				asOf = len(b.steps)
			}
			b.add(trace.Step{Kind: trace.Crash, Process: "attach-detach"})
			b.add(trace.Step{Kind: trace.APIRequest, Process: "attach-detach", Verb: "list",
				Object: trace.Ref{Kind: kind}, Detail: tracedata.Stale, Cause: asOf})
		}
	}
	runCases(t, []auditCase{
		{"the list lacks the attachment", orphan(true, "va"), "stuck kubernetes adc-stale-list"},
		{"the list has the attachment", orphan(false, "va"), "stuck kubernetes"},
		{"the list is of another kind", orphan(true, "node"), "stuck kubernetes"},
	})
}
