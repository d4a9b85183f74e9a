package scenarios

import "github.com/csisim/csisim/scenarios/internal/schedule"

// OnlyOrder makes a search use one order, to measure it against the others.
func OnlyOrder(order schedule.Order) Option { return func(s *settings) { s.order = order } }
