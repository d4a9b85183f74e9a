package hooks

import (
	"io"
	"time"
	_ "unsafe" // For go:linkname.

	_ "github.com/google/uuid"            // It defines uuidRand.
	_ "k8s.io/apimachinery/pkg/util/wait" // It defines jitterRand.
)

// The variables that this file replaces have no lock, and a parallel test may be reading them. It gets the old value
// or the new one, and either works. The writes are hidden from the race detector, which would otherwise fail that test
// for what csisim did.

//go:linkname jitterRand k8s.io/apimachinery/pkg/util/wait.jitterRand
var jitterRand func() float64

//go:linkname uuidRand github.com/google/uuid.rander
var uuidRand io.Reader

// These are the program's own sources, which goroutines outside a run go on using.
var (
	programJitter func() float64
	programUUIDs  io.Reader
)

//go:norace
func setHandlers(h Handlers) { handlers = h }

//go:norace
func swapJitter(source func() float64) (previous func() float64) {
	previous, jitterRand = jitterRand, source
	return previous
}

//go:norace
func installJitter() {
	programJitter = jitterRand
	jitterRand = jitter
}

func jitter() float64 {
	if handlers.InRun() {
		return 0
	}
	return programJitter()
}

//go:norace
func installUUIDs() {
	programUUIDs = uuidRand
	uuidRand = uuidsByProcess{}
}

type uuidsByProcess struct{}

func (uuidsByProcess) Read(into []byte) (int, error) {
	if source := handlers.UUIDSource(); source != nil {
		return source.Read(into)
	}
	return programUUIDs.Read(into)
}

// localUTC is not time.UTC, so that a local time and its UTC() compare as different, as they do on any machine.
var localUTC = time.FixedZone("UTC", 0)

// useUTC makes UTC the local time zone, as it is in a container. Sidecars and controllers print local times into
// their logs, errors and objects.
func useUTC() (restore func()) {
	// A synctest bubble's clock starts at this moment.
	bubbleStart := time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
	if name, _ := bubbleStart.Local().Zone(); name == "UTC" {
		return func() {}
	}
	previous := time.Local
	setLocalZone(localUTC)
	return func() { setLocalZone(previous) }
}

//go:norace
func setLocalZone(zone *time.Location) { time.Local = zone }
