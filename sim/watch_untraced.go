package sim

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/csisim/csisim/sim/apiserver"
)

// WatchUntraced calls notice for each object of a resource, and then at each write, without a step. It
// is for a model of something that polls: notice tells it when a poll would find news, and the
// model then makes that poll alone. Notice must not block, call the API or change the object.
func (p *Process) WatchUntraced(resource schema.GroupVersionResource, notice func(watch.Event)) {
	stop, err := p.world.server.Subscribe(apiserver.Request{Resource: resource}, func(event watch.Event) {
		if !p.dead.Load() {
			notice(event)
		}
	})
	if err != nil {
		p.Exit(err.Error())
	}
	context.AfterFunc(p.ctx, stop)
}
