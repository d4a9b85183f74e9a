package reconstruct

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheLogsNamesComeBeforeMadeUpOnes(t *testing.T) {
	inv := &inventory{classes: map[string]*volume{}, volumes: []*volume{
		{retain: true},
		{claim: "data", class: "standard"},
		{claim: "data", class: "standard", waitsForPod: true},
		{claim: "data-2", class: "standard-2"},
		{static: "idle", class: "standard", seenFree: true},
	}}
	inv.nameVolumes()
	var got []string
	for _, v := range inv.volumes {
		got = append(got, v.ref()+" "+v.class)
	}
	assert.Equal(t, []string{"pvc/data-3 standard-3", "pvc/data standard", "pvc/data-4 standard-4", "pvc/data-2 standard-2", "pv/idle "}, got)
	assert.Len(t, inv.assumed, 4)
}
