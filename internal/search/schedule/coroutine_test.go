package schedule

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAScenarioActsOnlyWhenGrantedAndStopsWhereItIs(t *testing.T) {
	var done []string
	var user *Coroutine
	user = NewCoroutine(func() {
		defer func() { done = append(done, "cleanup") }()
		for _, action := range []string{"first", "second"} {
			user.Turn(action)
			done = append(done, action)
		}
	})
	user.Poll()
	user.Poll()
	assert.Equal(t, "first", user.Wants())
	assert.Empty(t, done)
	user.Grant()
	user.Stop()
	assert.Equal(t, []string{"first", "cleanup"}, done)
}

func TestAPanicReachesTheCallerAndGoexitDoesNot(t *testing.T) {
	assert.Panics(t, NewCoroutine(func() { panic("bug") }).Poll)
	failed := NewCoroutine(runtime.Goexit)
	failed.Poll()
	assert.True(t, failed.done)
}
