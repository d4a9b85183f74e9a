package sim

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/csisim/csisim/sim/apiserver"
)

// tokenBucket is client-go's rate limiter on the world's timers.
type tokenBucket struct {
	covers     func(schema.GroupResource) bool
	qps, burst float64

	mutex sync.Mutex
	// tokens is negative while requests wait, and was last brought up to date at filled.
	tokens float64
	filled time.Duration
}

// Throttle limits the rate of the process's requests for some resources. As in client-go, watches are not limited. Call
// it before the process starts a goroutine.
func (p *Process) Throttle(qps float64, burst int, covers func(schema.GroupResource) bool) {
	p.buckets = append(p.buckets, &tokenBucket{covers: covers, qps: qps, burst: float64(burst), tokens: float64(burst), filled: now()})
}

// reserve takes a token, and returns how long it is until that token exists.
func (b *tokenBucket) reserve() time.Duration {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if elapsed := now() - b.filled; elapsed > 0 {
		b.tokens, b.filled = min(b.burst, b.tokens+elapsed.Seconds()*b.qps), now()
	}
	b.tokens--
	return time.Duration(max(-b.tokens, 0) / b.qps * float64(time.Second))
}

// awaitToken returns when a request may be sent, or the process has died.
func (p *Process) awaitToken(request apiserver.Request) {
	for _, bucket := range p.buckets {
		if request.Verb == apiserver.Watch || !bucket.covers(request.Resource.GroupResource()) {
			continue
		}
		// Goroutines that run side by side would otherwise race for the tokens.
		step := p.world.describe(request)
		key := "throttle " + step.Verb + " " + step.Object.String()
		p.waitAtGate(key)
		if wait := bucket.reserve(); wait > 0 {
			p.Sleep(key, wait)
		}
	}
}
