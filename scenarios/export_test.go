package scenarios

import (
	"github.com/csisim/csisim/internal/search/schedule"
	"github.com/csisim/csisim/sim/explore"
)

// OnlyOrder makes a search use one order, to measure it against the others.
func OnlyOrder(order schedule.Order) Option { return func(s *settings) { s.order = order } }

// WithLogs makes the runs of a subject keep their logs.
func WithLogs(searched explore.Subject) explore.Subject {
	searched.(*subject).logs = true
	return searched
}
