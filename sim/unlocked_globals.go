package sim

import (
	"crypto/sha256"
	"fmt"
	"io"
	"sync"
	"time"
	_ "unsafe" // For go:linkname.

	_ "github.com/google/uuid"            // It defines uuidRand.
	_ "k8s.io/apimachinery/pkg/util/wait" // It defines jitterRand.

	"github.com/csisim/csisim/sim/trace"
)

// The variables that this file replaces have no lock, and a parallel test may be reading them. It gets
// the old value or the new one, and either works. The writes are hidden from the race detector, which
// would otherwise fail that test for what csisim did.

//go:linkname jitterRand k8s.io/apimachinery/pkg/util/wait.jitterRand
var jitterRand func() float64

//go:linkname uuidRand github.com/google/uuid.rander
var uuidRand io.Reader

// These are the program's own sources, which goroutines outside a world go on using.
var (
	outerJitter func() float64
	outerUUIDs  io.Reader
)

//go:norace
func replaceJitter() {
	outerJitter = jitterRand
	jitterRand = jitter
}

func jitter() float64 {
	if owner() != nil {
		return 0
	}
	return outerJitter()
}

var replaceUUIDsOnce sync.Once

//go:norace
func replaceUUIDs() {
	outerUUIDs = uuidRand
	uuidRand = uuidSource{}
}

// uuidSource gives a user's controller the same bytes in every run.
type uuidSource struct{}

func (uuidSource) Read(into []byte) (int, error) {
	p := foreignOwner()
	if p == nil {
		return outerUUIDs.Read(into)
	}
	f := p.foreign.Load()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.drawn++
	sum := sha256.Sum256(fmt.Append(nil, p.lifeName(), " ", f.drawn))
	return copy(into, sum[:]), nil
}

// localUTC is not time.UTC, so that a local time and its UTC() differ inside as they do on any machine.
var localUTC = time.FixedZone("UTC", 0)

// useUTC makes UTC the local time zone, as it is in a container. Sidecars and controllers print local
// times into their logs, errors and objects.
func useUTC() (restore func()) {
	outer := time.Local
	if name, _ := trace.Epoch.Local().Zone(); name == "UTC" {
		return func() {}
	}
	setLocal(localUTC)
	return func() { setLocal(outer) }
}

//go:norace
func setLocal(zone *time.Location) { time.Local = zone }
