package scenarios_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/script"
)

// lessons holds what each lesson promises, as patterns for what csisim run prints besides the
// narration. Each pattern must match its own run and not the other one.
var lessons = map[string]struct{ asWritten, changed string }{
	"01-dynamic-provisioning": {`CreateVolume.*create pv/.*pvc/data is Bound`, `pvc/data is Pending.*no driver other.csi.io is installed`},
	"02-static-binding":       {`pvc/data is Bound to pv/medium.*pv/large offers \[ReadWriteOnce\]`, `pvc/data is Bound to pv/large`},
	"03-delayed-binding": {`no pod uses the claim.*selected node node-1.*CreateVolume.*pod/web is Running on node-1`,
		`CreateVolume.*create pod/web.*pod/web is Pending.*only from node/node-2`},
	"04-attach-and-mount": {`create va/.*ControllerPublishVolume.*NodeStageVolume.*NodePublishVolume.*NodeUnpublishVolume.*NodeUnstageVolume.*ControllerUnpublishVolume`,
		`Scheduled\n[^\n]*ContainerCreating\n([^\n]*volumesInUse[^\n]*\n)?[^\n]*NodeStageVolume.*pod/web is Running`},
	"05-finalizers":   {`nobody has deleted it.*DeleteVolume.*pvc/data is gone.*pv/\S+ is gone`, `pvc/data is gone.*pv/\S+ is Released.*the data is kept`},
	"06-multi-attach": {`Multi-Attach.*detached from node-1.*pod/new is Running on node-2`, `attached to node-2.*pod/new is Running on node-2.*delete pod/old`},
	"07-dead-node": {`no timer ends this.*in about 5m0s.*17m\S+ +attacher +ControllerUnpublishVolume.*pod/new is Running`,
		`no timer ends this.*12m00\S+ +user +why pod/new\s+pod/new is Running`},
	"08-timeouts":       {`DeadlineExceeded.*Aborted.*pvc/data is Bound.*PASS`, `FAIL: duplicate-volume`},
	"09-finalizer-race": {`pv-protection +update pv/disk +-finalizer.*release everything.*attacher +patch pv/disk.*attacher removed its last`, `attacher +patch pv/disk +-finalizer.*pv-protection +update pv/disk +Conflict.*pv/disk is gone`},
	"10-leaked-volume":  {`there is no pv.*volume-leak`, `CreateVolume \S+ +returns volume/.*is Bound to pvc/data[^\n]*\n*PASS`},
}

var suggestedChange = regexp.MustCompile("Try this: change `([^`]+)` to `([^`]+)`")

func TestLessonsKeepTheirPromises(t *testing.T) {
	names := slices.DeleteFunc(script.Bundled(), func(name string) bool { return !strings.HasPrefix(name, "lesson-") })
	require.Len(t, names, len(lessons))
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			data, err := script.BundledText(name)
			require.NoError(t, err)
			var narration, commands string
			for line := range strings.Lines(string(data)) {
				if comment, is := strings.CutPrefix(line, "# "); is {
					narration += strings.TrimSpace(comment) + " "
				} else {
					commands += line
				}
			}
			assert.Regexp(t, `Predict: [^?]*\?`, narration)
			assert.Regexp(t, `are models`, narration)
			change := suggestedChange.FindStringSubmatch(narration)
			require.NotNil(t, change, "there is no line to change")
			require.Equal(t, 1, strings.Count(commands, change[1]), "the change must fit one place")

			asWritten, changed := printed(t, commands), printed(t, strings.Replace(commands, change[1], change[2], 1))
			promised := lessons[strings.TrimPrefix(name, "lesson-")]
			assert.Regexp(t, "(?s)"+promised.asWritten, asWritten)
			assert.NotRegexp(t, "(?s)"+promised.asWritten, changed)
			assert.Regexp(t, "(?s)"+promised.changed, changed)
			assert.NotRegexp(t, "(?s)"+promised.changed, asWritten)
			assert.NotContains(t, asWritten, "FAIL")
			assert.Equal(t, strings.Contains(narration, "the run fails"), strings.Contains(changed, "FAIL"), changed)

			if name == "lesson-09-finalizer-race" {
				const refusal = `\+finalizer kubernetes.io/pv-protection,\s+Invalid: no new finalizers`
				assert.Equal(t, attacherVersion(t) == "v4.11.0", regexp.MustCompile(refusal).MatchString(asWritten), asWritten)
			}
		})
	}
}

func printed(t *testing.T, source string) string {
	t.Helper()
	result := play(source)
	require.NoError(t, result.BadInput)
	// A learner's change may leave the claim waiting for good.
	if result.Undecided != nil {
		require.ErrorContains(t, result.Undecided, "nothing was tested")
	}
	var text strings.Builder
	require.NoError(t, result.Trace.WriteStory(&text, false))
	for _, finding := range result.Findings {
		text.WriteString(finding.String() + "\n")
	}
	if len(result.Failures) == 0 {
		return text.String() + "PASS"
	}
	return text.String() + "FAIL: " + strings.Join(result.Failures, "\nFAIL: ")
}
