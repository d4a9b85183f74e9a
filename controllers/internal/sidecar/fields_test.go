package sidecar_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/csisim/csisim/controllers/internal/sidecar"
	"github.com/csisim/csisim/sim"
)

type settings struct{ period time.Duration }

type upstreamController struct {
	pointer, unset *settings
	boxed, copied  any
	period         time.Duration
}

// runAlone runs main as the only process, named "attacher".
func runAlone(main func(*sim.Process)) sim.Result {
	return sim.Run(sim.Config{}, func(w *sim.World) {
		w.Add("attacher", main)
		w.Start("attacher")
		w.Settle()
	})
}

func TestFieldFollowsPointersAndInterfaces(t *testing.T) {
	first, second := &settings{}, &settings{}
	result := runAlone(func(p *sim.Process) {
		controller := &upstreamController{pointer: first, boxed: second}
		*sidecar.Field[time.Duration](p, controller, "pointer", "period") = time.Second
		*sidecar.Field[time.Duration](p, controller, "boxed", "period") = time.Minute
		<-p.Context().Done()
	})
	assert.NoError(t, result.BadInput)
	assert.Equal(t, time.Second, first.period)
	assert.Equal(t, time.Minute, second.period)
}

func TestAnUnsupportedVersionIsBadInput(t *testing.T) {
	for change, path := range map[string][]string{
		"the field is renamed":            {"interval"},
		"the field has another type":      {"pointer"},
		"a field on the path is renamed":  {"options", "period"},
		"a field on the path is nil":      {"unset", "period"},
		"a field on the path is a number": {"period", "period"},
		"the field cannot be changed":     {"copied", "period"},
	} {
		result := runAlone(func(p *sim.Process) {
			controller := &upstreamController{pointer: &settings{}, unset: nil, copied: settings{}, period: time.Second}
			sidecar.Field[time.Duration](p, controller, path...)
			t.Errorf("%s: the sidecar went on", change)
		})
		assert.ErrorContains(t, result.BadInput, "attacher: csisim does not support this version of the sidecar", change)
		assert.ErrorContains(t, result.BadInput, fmt.Sprintf("upstreamController has no field %v", path), change)
		assert.NoError(t, result.Undecided, change)
	}
}
