package trace

import (
	"github.com/csisim/csisim/internal/render"
	"github.com/csisim/csisim/internal/tracedata"
)

// Selector is tracedata.Selector.
type Selector = tracedata.Selector

// StoryWriter is render.StoryWriter.
type StoryWriter = render.StoryWriter

// These forward to the packages that define them.
var (
	Epoch          = tracedata.Epoch
	ParseSelector  = tracedata.ParseSelector
	ParseRef       = tracedata.ParseRef
	NewStoryWriter = render.NewStoryWriter
)
