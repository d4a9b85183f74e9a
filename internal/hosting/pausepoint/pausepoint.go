// Package pausepoint carries driver.Pause to the simulation through a context, so that a driver's fake can have pause
// points without linking the engine.
package pausepoint

import "context"

// These pause points of the mock are about a snapshot. All others are about a volume.
const (
	CreateSnapshot = "cutting"
	DeleteSnapshot = "deleting-snapshot"
)

// Handler blocks at a pause point, and gives the error that was injected there, if any.
type Handler func(point string) error

type contextKey struct{}

// NewContext gives a context whose pause points go to a handler.
func NewContext(ctx context.Context, handler Handler) context.Context {
	return context.WithValue(ctx, contextKey{}, handler)
}

// FromContext gives the context's handler, or nil outside a simulation.
func FromContext(ctx context.Context) Handler {
	handler, _ := ctx.Value(contextKey{}).(Handler)
	return handler
}
