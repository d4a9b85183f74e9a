package reconstruct

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheLogsNamesComeBeforeMadeUpOnes(t *testing.T) {
	c := &cast{classes: map[string]*volume{}, volumes: []*volume{
		{retain: true},
		{claim: "data", class: "standard"},
		{claim: "data", class: "standard", delayed: true},
		{claim: "data-2", class: "standard-2"},
		{static: "idle", class: "standard", seenFree: true},
	}}
	c.nameVolumes()
	var got []string
	for _, v := range c.volumes {
		got = append(got, v.ref()+" "+v.class)
	}
	assert.Equal(t, []string{"pvc/data-3 standard-3", "pvc/data standard", "pvc/data-4 standard-4", "pvc/data-2 standard-2", "pv/idle "}, got)
	assert.Len(t, c.assumed, 4)
}
