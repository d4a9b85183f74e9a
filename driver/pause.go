package driver

import (
	"context"

	"github.com/csisim/csisim/internal/hosting/pausepoint"
)

// Pause marks a point in a fake cloud at which a script or a search may hold the call, fail it or crash the driver.
// Pass the handler's context or Host.Context, or one derived from them, and name the point with one word.
//
// It returns the injected error, which the fake should return as if it came from the cloud. If the driver crashes at
// the point, Pause ends the goroutine. With any other context, and outside a simulation, it returns nil at once.
//
// Put one pause point before a change and one after it. Do not hold a lock that Driver.Backend needs across either.
func Pause(ctx context.Context, point string) error {
	if pause := pausepoint.FromContext(ctx); pause != nil {
		return pause(point)
	}
	return nil
}
