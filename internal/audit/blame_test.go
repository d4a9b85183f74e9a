package audit_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/audit"
	"github.com/csisim/csisim/sim/trace"
)

func (b *builder) timeOut(call int) {
	b.add(trace.Step{Kind: trace.CSIReply, Process: b.steps[call-1].Process,
		Cause: call, Failure: &trace.Failure{Code: "DeadlineExceeded"}})
}

func TestAnErrorThatNobodyReceivesIsNotJudged(t *testing.T) {
	creating := func(end func(b *builder, call int)) func(*builder) {
		return func(b *builder) {
			call := b.send("CreateVolume")
			b.do(trace.Created)
			end(b, call)
			b.call("CreateVolume", "OK")
			b.bind()
		}
	}
	runCases(t, []auditCase{
		{"after the deadline", creating(func(b *builder, call int) { b.timeOut(call); b.answer(call, "Internal") }), ""},
		{"at the deadline", creating(func(b *builder, call int) { b.answer(call, "Internal"); b.timeOut(call) }), ""},
		{"after the caller died", creating(func(b *builder, call int) {
			b.add(trace.Step{Kind: trace.Crash, Process: "provisioner"})
			b.answer(call, "Internal")
		}), ""},
		{"in time", creating(func(b *builder, call int) { b.answer(call, "Internal"); b.deliverReply() }),
			"false-final-error driver"},
	})
}

func TestAMistakeExplainsNothingOnceItIsOver(t *testing.T) {
	falseError := func(b *builder) { b.call("CreateVolume", "Internal", trace.Created); b.deliverReply() }
	runCases(t, []auditCase{
		{"the provisioner gives up", func(b *builder) {
			falseError(b)
			b.dropClaim()
		}, "false-final-error driver, volume-leak driver"},
		{"it hears OK, and then dies", func(b *builder) {
			falseError(b)
			b.call("CreateVolume", "OK")
			b.deliverReply()
			b.add(trace.Step{Kind: trace.Crash, Process: "provisioner"})
			b.dropClaim()
		}, "false-final-error driver, volume-leak provisioner leak-timeout-restart"},
		{"the backend catches up, and the provisioner dies", func(b *builder) {
			b.call("CreateVolume", "OK", trace.Creating)
			b.do(trace.Created)
			b.add(trace.Step{Kind: trace.Crash, Process: "provisioner"})
			b.dropClaim()
		}, "early-success driver, volume-leak provisioner leak-timeout-restart"},
	})
}

func TestAStaleAttachmentIsNotTheDriversFault(t *testing.T) {
	steps := play(t, "driver --controller-capabilities CREATE_DELETE_VOLUME,PUBLISH_UNPUBLISH_VOLUME; "+running+
		"node delete node-1; node add node-1; settle")
	for _, code := range []string{"FailedPrecondition", "Internal", "NotFound", "Unavailable"} {
		for i := range steps {
			for _, served := range steps[i].Served {
				if served.Failure != nil {
					served.Failure.Code = code
				}
			}
		}
		var stuck []trace.Finding
		for _, finding := range audit.Judge(steps, true).Findings {
			assert.NotEqual(t, "driver", finding.Blame, finding.Message)
			if finding.Check == "stuck" {
				stuck = append(stuck, finding)
			}
		}
		require.Equal(t, []string{"stuck kubernetes stale-attachment"}, summarize(t, steps, stuck), code)
		assert.Equal(t, "pod/web", stuck[0].Object.String())
	}
}

func TestALeakByAHeldCreateIsOnlyAWarning(t *testing.T) {
	for kind, fails := range map[trace.Kind]bool{trace.Pause: false, trace.Time: true} {
		b := newBuilder()
		slow := b.send("CreateVolume")
		b.timeOut(slow)
		b.bound()
		b.release()
		b.call("DeleteVolume", "OK", trace.Deleted)
		b.remove("provisioner", "pv", "pvc-1")
		b.do(trace.Created, "2")
		b.steps[len(b.steps)-1].Kind = kind
		b.answer(slow, "Internal")
		findings := audit.Judge(b.steps, true).Findings
		require.Equal(t, []string{"volume-leak driver"}, summarize(t, b.steps, findings))
		assert.Equal(t, fails, findings[0].Fails(false))
	}
}
