package render_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/sim/trace"
)

func mermaid(t *testing.T, timeline trace.Timeline) string {
	var text strings.Builder
	require.NoError(t, timeline.WriteMermaid(&text))
	return text.String()
}

func TestMermaidDrawsTheStory(t *testing.T) {
	diagram := mermaid(t, trace.Timeline{Trace: lifecycle()})
	for _, want := range []string{
		"```mermaid\nsequenceDiagram\n  participant p0 as user\n  participant p1 as binder\n  participant p2 as API server\n",
		"  Note over p0,p5: “A claim gets a volume.”\n",
		"  p0->>p2: 0.003s create pvc/data: Pending, wants 1Gi\n",
		"  p4->>p5: 0.008s CreateVolume volume/pvc-09a53d4b: created volume/4,<br>1Gi\n",
		"  p3-xp5: 0.016s ControllerPublishVolume volume/4: ResourceExhausted",
	} {
		assert.Contains(t, diagram, want)
	}
	assert.NotContains(t, diagram, "sc/fast", "a read is not part of the story")
	assert.NotContains(t, diagram, "left out")
}

func TestMermaidKeepsTheCausesOfALongStory(t *testing.T) {
	steps := busy(3000)
	diagram := mermaid(t, trace.Timeline{Trace: steps, Findings: []trace.Finding{{Check: "early", Steps: []int{19}}}})
	assert.Less(t, len(diagram), 50_000)
	assert.Regexp(t, `rect .*\n.*0\.019s update pv/volume-0.*\n  end\n  Note over .*: … \d+ of the story's \d+ lines left out here\n`, diagram)
	assert.Contains(t, diagram, "Finding early")
}

func TestMermaidKeepsTextAsText(t *testing.T) {
	diagram := mermaid(t, markupTimeline())
	body := strings.TrimSuffix(strings.TrimPrefix(diagram, "```mermaid\n"), "```\n")
	assert.Contains(t, body, "#60;/script#62;")
	assert.NotRegexp(t, "[<>;#%$`\"{}\u2028\u202e]", regexp.MustCompile(`#\d+;|<br>|->>`).ReplaceAllString(body, ""))
}
