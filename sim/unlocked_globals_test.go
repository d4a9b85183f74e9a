package sim

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/wait"
)

// This is read after the package's own initialization, and before any test has made a run.
var uuidsAtImport, jitterAtImport bool

func init() { uuidsAtImport, jitterAtImport = uuidRand != rand.Reader, outerJitter != nil }

func TestImportingChangesNoSourceOfRandomness(t *testing.T) {
	assert.False(t, uuidsAtImport)
	assert.False(t, jitterAtImport)
}

func TestJitterIsZeroOnlyInAWorld(t *testing.T) {
	Run(Config{}, func(*World) { assert.Equal(t, time.Hour, wait.Jitter(time.Hour, 1)) })
	assert.NotEqual(t, time.Hour, wait.Jitter(time.Hour, 1))
}

func TestTheLocalZoneIsUTCOnlyInAWorld(t *testing.T) {
	defer setLocal(time.Local)
	tokyo := time.FixedZone("JST", 9*60*60)
	setLocal(tokyo)
	Run(Config{}, func(*World) { assert.Equal(t, "00:00 UTC", time.Now().Format("15:04 MST")) })
	assert.Same(t, tokyo, time.Local)
}
