package hooks_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/csisim/csisim/internal/modversion"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/internal/hooks"
)

// changedByImport is evaluated after package sim has been initialised, and before any test has begun a run.
var changedByImport = hooks.ChangedGlobals()

func TestNoGlobalChangesUntilARunBegins(t *testing.T) {
	assert.Empty(t, changedByImport)
	require.NoError(t, sim.Run(sim.Config{}, func(*sim.World) {}).BadInput)
	assert.Subset(t, hooks.ChangedGlobals(),
		[]string{"client-go's scheme", "error handlers", "jitter", "klog's exit", "klog's logger", "panic handlers"})
}

func TestControllerRuntimesVersionIsFoundInATestBinary(t *testing.T) {
	var version string
	require.NoError(t, hooks.CheckControllerDependencies(func(module string, function uintptr) string {
		version = modversion.Of(module, function)
		return version
	}))
	assert.True(t, strings.HasPrefix(version, hooks.TestedControllerRuntime+"."), version)
}

func TestAnUnsupportedControllerRuntimeRefusesOnlyRunsWithAUserController(t *testing.T) {
	// The first run makes the real check, which would overwrite the error.
	sim.Run(sim.Config{}, func(*sim.World) {})
	unsupported := errors.New("controller-runtime has changed")
	hooks.SetControllerErr(unsupported)
	defer hooks.SetControllerErr(nil)

	assert.NoError(t, sim.Run(sim.Config{}, func(*sim.World) {}).BadInput)
	result := sim.Run(sim.Config{}, func(w *sim.World) {
		w.Add("operator", func(p *sim.Process) {
			p.RunController(func(context.Context, *rest.Config) error {
				t.Error("the controller ran")
				return nil
			})
		})
		w.Start("operator")
		w.Settle()
	})
	assert.ErrorIs(t, result.BadInput, unsupported)
}
