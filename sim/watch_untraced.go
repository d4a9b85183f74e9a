package sim

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/csisim/csisim/sim/apiserver"
)

// WatchUntraced calls notify for each object of a resource, and then at each write, without a step. It is for the model
// of a component that polls: the model learns when a poll would find a change, and skips all other polls. The function
// must not block, call the API or change the object.
func (p *Process) WatchUntraced(resource schema.GroupVersionResource, notify func(watch.Event)) {
	stop, err := p.world.server.Subscribe(apiserver.Request{Resource: resource}, func(event watch.Event) {
		if !p.dead.Load() {
			notify(event)
		}
	})
	if err != nil {
		p.Exit(err.Error())
	}
	p.atExit(stop)
}
