package sim

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestVirtualTimeStopsForACallOutsideTheBubble(t *testing.T) {
	var inside time.Time
	var outsideYear atomic.Int64
	var passed time.Duration
	result := Run(Config{}, func(w *World) {
		inside = time.Now()
		go w.RunOutsideBubble(func() {
			time.Sleep(10 * time.Millisecond)
			outsideYear.Store(int64(time.Now().Year()))
		})
		time.Sleep(time.Second)
		passed = time.Since(inside)
		assert.Greater(t, int(outsideYear.Load()), inside.Year(),
			"the call is on the real clock, and ends before virtual time moves")
	})
	assert.NoError(t, result.Undecided)
	assert.Equal(t, time.Second, passed)
}

func TestAWorldThatIsGivenUpTakesNoFurtherStep(t *testing.T) {
	reason := errors.New("enough")
	result := Run(Config{}, func(w *World) {
		w.Add("idle", func(*Process) {})
		w.GiveUp(reason)
		w.Start("idle")
		w.Settle()
	})
	assert.Equal(t, reason, result.Undecided)
	assert.Empty(t, result.Trace)
}
