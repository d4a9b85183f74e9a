package names

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAProcessNameReadsBackAsItWasWritten(t *testing.T) {
	for text, want := range map[string]Process{
		"attacher":                   {Role: Attacher},
		"attacher-2":                 {Role: Attacher, Replica: 1},
		"snapshot-controller-3":      {Role: SnapshotController, Replica: 2},
		"other.csi.io/driver-2":      {Driver: "other.csi.io", Role: Driver, Replica: 1},
		"other.csi.io/driver@node-2": {Driver: "other.csi.io", Role: Driver, Node: "node-2"},
		"kubelet@node-2":             {Role: Kubelet, Node: "node-2"},
		"backup-2":                   {Role: "backup-2"},
		"":                           {},
	} {
		assert.Equal(t, want, ParseProcess(text))
		assert.Equal(t, text, want.String())
	}
}

func TestBlame(t *testing.T) {
	for process, want := range map[string]string{"a.b/resizer-2": "resizer", "kubelet@a": "kubernetes", "driver@a": "driver", "operator": "operator"} {
		assert.Equal(t, want, RoleOf(process).Blame())
	}
}
