package sim

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/featuregate"
)

func TestAFailedSelfCheckMakesTheRunBadInput(t *testing.T) {
	defer func(install func() error) { installHooks = install }(installHooks)
	changed := errors.New("a dependency has changed")
	installHooks = func() error { return changed }
	result := Run(Config{}, func(*World) { t.Error("the scenario ran") })
	assert.Equal(t, changed, result.BadInput)
}

func TestJitterIsZeroOnlyInAWorld(t *testing.T) {
	Run(Config{}, func(*World) { assert.Equal(t, time.Hour, wait.Jitter(time.Hour, 1)) })
	assert.NotEqual(t, time.Hour, wait.Jitter(time.Hour, 1))
}

// setLocalZone hides its write from the race detector, since the goroutines that other tests leak have read the zone.
//
//go:norace
func setLocalZone(zone *time.Location) { time.Local = zone }

func TestTheLocalZoneIsUTCOnlyInAWorld(t *testing.T) {
	defer setLocalZone(time.Local)
	tokyo := time.FixedZone("JST", 9*60*60)
	setLocalZone(tokyo)
	Run(Config{}, func(*World) { assert.Equal(t, "00:00 UTC", time.Now().Format("15:04 MST")) })
	assert.Same(t, tokyo, time.Local)
}

func TestUUIDsRepeatOnlyInAUserController(t *testing.T) {
	draw := func() (id string) {
		Run(Config{}, func(w *World) {
			w.Add("operator", func(p *Process) {
				p.RunController(func(context.Context, *rest.Config) error {
					id = uuid.NewString()
					return nil
				})
			})
			w.Start("operator")
		})
		return id
	}
	first := draw()
	assert.NotEmpty(t, first)
	assert.Equal(t, first, draw())
	assert.NotEqual(t, uuid.NewString(), uuid.NewString())
}

func TestAFeatureGateHoldsOnlyInTheProcessThatSetIt(t *testing.T) {
	const gate featuregate.Feature = "CsisimTestGate"
	require.NoError(t, feature.DefaultMutableFeatureGate.Add(map[featuregate.Feature]featuregate.FeatureSpec{
		gate: {PreRelease: featuregate.Alpha},
	}))
	enabled := map[string]bool{}
	Run(Config{}, func(w *World) {
		for _, name := range []string{"with", "without"} {
			w.Add(name, func(p *Process) {
				if name == "with" {
					p.SetFeatureGates(map[featuregate.Feature]bool{gate: true})
				}
				enabled[name] = feature.DefaultFeatureGate.Enabled(gate)
			})
			w.Start(name)
		}
	})
	assert.Equal(t, map[string]bool{"with": true, "without": false}, enabled)
	assert.False(t, feature.DefaultFeatureGate.Enabled(gate))
}
