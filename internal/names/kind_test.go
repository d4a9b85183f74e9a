package names

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAKindIsFoundByEachOfItsNames(t *testing.T) {
	assert.Equal(t, PVC, KindNamed("persistentvolumeclaim").InTrace())
	assert.Equal(t, StatefulSet, KindNamed("StatefulSet").InTrace())
	assert.Equal(t, Lease, KindNamed("Lease").InTrace(), "a kind without a row")
	for _, kind := range Kinds {
		for _, short := range kind.ShortNames {
			found, _ := KindWithShortName(short)
			assert.Equal(t, kind, found, "two kinds have the short name %s", short)
		}
	}
	_, found := KindWithShortName(VA)
	assert.False(t, found, "kubectl has no short name for a VolumeAttachment")
}
