package render_test

import (
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/render"
	"github.com/csisim/csisim/sim/trace"
)

func story(t *testing.T, steps trace.Trace, verbose bool) string {
	t.Helper()
	var text strings.Builder
	require.NoError(t, steps.WriteStory(&text, verbose))
	return text.String()
}

// rows gives a story's lines without their time, and with " | " between the columns.
func rows(text string) []string {
	var lines []string
	for line := range strings.Lines(text) {
		columns := regexp.MustCompile(`  +`).Split(strings.TrimSpace(line), -1)
		lines = append(lines, strings.Join(columns[1:], " | "))
	}
	return lines
}

func TestStory(t *testing.T) {
	assert.Equal(t, `A claim gets a volume.

0.003s  user         create pvc/data                   Pending, wants 1Gi
0.005s  provisioner  event on pvc/data                 Provisioning
0.008s  provisioner  CreateVolume volume/pvc-09a53d4b  created volume/4, 1Gi
0.010s  provisioner  create pv/pvc-09a53d4b            backed by volume/4, for pvc/data
0.012s  binder       update-status pvc/data            Pending → Bound
0.014s  user         create va/csi-2ed0d9a5            wants pv/pvc-09a53d4b attached to node-1, driver mock.csi.io
0.016s  attacher     ControllerPublishVolume volume/4  ResourceExhausted: attachment limit exceeded
0.018s  attacher     patch-status va/csi-2ed0d9a5      attach error: ResourceExhausted: attachment limit exceeded
4.032s  attacher     ControllerPublishVolume volume/4  … 4 more times: ResourceExhausted
5.036s  user         hold attacher watch pv
`, story(t, lifecycle(), false))
}

func TestVerboseStoryLeavesNothingOut(t *testing.T) {
	text := story(t, lifecycle(), true)
	assert.Regexp(t, `(?m)^ 1  0.001s  provisioner  starts$`, text)
	assert.Regexp(t, `sees pvc/data +ADDED at version 7, Pending`, text)
	assert.Regexp(t, `get sc/fast +ok`, text)
	assert.Equal(t, 5, strings.Count(text, "ControllerPublishVolume"))
}

func TestStoryOfCalls(t *testing.T) {
	const call = "ControllerPublishVolume volume/4"
	finish := func(r *run, call int) {
		r.now += 20 * time.Second
		r.add(trace.Step{Kind: trace.Time, Served: []trace.Served{{Call: call}}, Effects: []trace.Effect{{Op: trace.Attached, Volume: "4", Node: "node-1"}}})
	}
	for name, test := range map[string]struct {
		build func(*run)
		want  []string
	}{
		"slow": {func(r *run) {
			n := r.add(publish())
			finish(r, n)
			r.reply(n, nil)
		}, []string{"attacher | " + call + " | attached to node-1, took 20s"}},
		"deadline": {func(r *run) {
			n := r.add(publish())
			r.now += 15 * time.Second
			r.reply(n, &trace.Failure{Code: "DeadlineExceeded"})
			finish(r, n)
		}, []string{
			"attacher | " + call + " | no answer after 15s, DeadlineExceeded",
			"driver | ends " + call + " | attached to node-1, took 35s, but attacher no longer waits",
		}},
		"overtaken": {func(r *run) {
			n := r.add(publish())
			r.add(trace.Step{Kind: trace.Crash, Process: "binder", Detail: "panic: x", Failure: &trace.Failure{Message: "panic: x\nstack"}})
			finish(r, n)
		}, []string{
			"attacher | " + call + " | in progress …",
			"binder | crashes | panic: x",
			"driver | ends " + call + " | attached to node-1, took 20s",
		}},
		"lost reply": {func(r *run) {
			r.call(publish(), trace.Served{})
			r.last().Failure, r.last().Fault = &trace.Failure{Code: "Unavailable"}, true
		}, []string{"attacher | " + call + " | ok", "attacher | " + call + " | hears injected Unavailable"}},
		"replies lost again and again": {func(r *run) {
			for range 4 {
				r.call(publish(), trace.Served{})
				r.last().Failure = &trace.Failure{Code: "DeadlineExceeded", Message: "context deadline exceeded"}
			}
			r.call(publish(), trace.Served{})
		}, []string{
			"attacher | " + call + " | ok", "attacher | " + call + " | hears DeadlineExceeded",
			"attacher | " + call + " | … 3 more times: DeadlineExceeded", "attacher | " + call + " | ok",
		}},
		"held reply": {func(r *run) {
			n := r.add(write("user", "delete", claimRef, newClaim(), nil))
			r.add(trace.Step{Kind: trace.Note, Verb: "release"})
			r.reply(n, nil)
		}, []string{"user | delete pvc/data | gone", "user | release", "user | delete pvc/data | hears the reply only now"}},
		"only a failed handshake": {func(r *run) {
			probe := trace.Step{Kind: trace.CSIRequest, Process: "attacher", Verb: "Probe"}
			r.call(probe, trace.Served{Failure: &trace.Failure{Code: "Internal"}})
			r.call(probe, trace.Served{})
		}, []string{"attacher | Probe | Internal"}},
		"failure after a success is news": {func(r *run) {
			for _, code := range []string{"Internal", "Aborted", "", "Internal"} {
				if code == "" {
					r.call(publish(), trace.Served{})
				} else {
					r.call(publish(), trace.Served{Failure: &trace.Failure{Code: code}})
				}
			}
		}, []string{"attacher | " + call + " | Internal", "attacher | " + call + " | Aborted", "attacher | " + call + " | ok", "attacher | " + call + " | Internal"}},
		"a Warning does not repeat the error": {func(r *run) {
			r.call(publish(), trace.Served{Failure: exhausted})
			r.last().Events = []trace.Event{{Process: "attacher", Object: claimRef, Type: "Warning", Reason: "Failed", Message: "no: " + exhausted.Message}}
		}, []string{"attacher | " + call + " | ResourceExhausted: attachment limit exceeded", "attacher | event on pvc/data | Warning Failed"}},
		"effect without a call": {func(r *run) {
			r.add(trace.Step{Kind: trace.Time, Effects: []trace.Effect{{Driver: "mock.csi.io", Op: trace.Detached, Volume: "4", Node: "node-1"}}})
		}, []string{"mock.csi.io | backend | detached volume/4 from node-1"}},
	} {
		t.Run(name, func(t *testing.T) {
			var r run
			test.build(&r)
			assert.Equal(t, test.want, rows(story(t, r.Trace, false)))
		})
	}
}

func TestStoryShowsWhatARefusedWriteTried(t *testing.T) {
	var r run
	r.write("user", "create", pvRef, nil, newVolume())
	r.add(trace.Step{
		Kind: trace.APIRequest, Process: "attacher", Verb: "patch", Object: pvRef,
		Attempted: edit(newVolume(), func(v *corev1.PersistentVolume) { v.Finalizers = []string{"a", "c"} }),
		Failure:   &trace.Failure{Code: "Invalid", Message: `PersistentVolume "x" is invalid: metadata.finalizers: Forbidden: no new finalizers, found new finalizers []string{"c"}`},
	})
	assert.Contains(t, story(t, r.Trace, false), "tries -finalizer b, +finalizer c, Invalid: no new finalizers\n")
}

func TestStoryKeepsTheShapeOfAListing(t *testing.T) {
	steps := trace.Trace{{N: 1, Kind: trace.Note, Verb: "get", Detail: "pvc/data\nstatus:\n  phase: Bound"}}
	assert.Equal(t, "0.000s  user  get pvc/data\n                status:\n                  phase: Bound\n", story(t, steps, false))
}

func TestShortNamesStayUnambiguous(t *testing.T) {
	var r run
	for _, uid := range []string{claimUID, "09a53d4b-1121-4222-8333-444455556666", "f9a53d4b-1111-4222-8333-444455556666"} {
		r.write("user", "delete", trace.Ref{Kind: "pv", Name: "pvc-" + uid}, newVolume(), nil)
	}
	assert.Equal(t, []string{
		"user | delete pv/pvc-09a53d4b-111 | gone", "user | delete pv/pvc-09a53d4b-112 | gone", "user | delete pv/pvc-f9a53d4b | gone",
	}, rows(story(t, r.Trace, false)))
}

func TestLongAndOddTextIsWrappedAndEscaped(t *testing.T) {
	odd := "\x1b[2J\a\u202e\r" + strings.Repeat("word ", 80)
	var r run
	r.add(trace.Step{Kind: trace.Note, Verb: "comment", Detail: odd})
	r.add(trace.Step{Kind: trace.Note, Verb: "settle", Detail: odd})
	r.call(publish(), trace.Served{Failure: &trace.Failure{Code: "Internal", Message: odd}})
	text := story(t, r.Trace, false)
	assert.Equal(t, 3*80, strings.Count(text, "word"))
	assert.NotRegexp(t, "[\x1b\a\u202e\r]", text+r.Trace[1].String())
	for line := range strings.SplitSeq(text, "\n") {
		assert.LessOrEqual(t, len([]rune(line)), 132)
	}
}

func TestStoryWriterAgreesWithWriteStory(t *testing.T) {
	var text strings.Builder
	writer := render.NewStoryWriter(&text, false)
	for _, step := range lifecycle() {
		require.NoError(t, writer.WriteStep(step))
		if step.N == 3 {
			assert.Contains(t, text.String(), "create pvc/data")
		}
	}
	require.NoError(t, writer.Flush())
	assert.Equal(t, strings.Fields(story(t, lifecycle(), false)), strings.Fields(text.String()))
}

func TestWriteErrorsAreReturned(t *testing.T) {
	full := errors.New("disk full")
	reader, broken := io.Pipe()
	require.NoError(t, reader.CloseWithError(full))
	assert.ErrorIs(t, lifecycle().WriteStory(broken, false), full)
	assert.ErrorIs(t, lifecycle().WriteJSON(broken), full)
	assert.ErrorIs(t, lifecycle().WriteLogs(broken, "provisioner"), full)
	assert.ErrorIs(t, render.NewStoryWriter(broken, true).WriteStep(lifecycle()[0]), full)
}
