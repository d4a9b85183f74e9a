package sim_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

func pick(text string) tracedata.Selector {
	selector, err := tracedata.ParseSelector(text)
	if err != nil {
		panic(err)
	}
	return selector
}

func count(steps trace.Trace, selector string) (n int) {
	for i := range steps {
		if pick(selector).Matches(&steps[i]) {
			n++
		}
	}
	return n
}

func configMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "default"}}
}

// create uses the background context, as upstream does.
func create(p *sim.Process, name string) error {
	_, err := p.Client().CoreV1().ConfigMaps("default").Create(context.Background(), configMap(name), metav1.CreateOptions{})
	return err
}

func exists(w *sim.World, name string) bool {
	_, err := w.Client().CoreV1().ConfigMaps("default").Get(context.Background(), name, metav1.GetOptions{})
	return err == nil
}

func launch(w *sim.World, name string, main func(*sim.Process)) {
	w.Add(name, main)
	w.Start(name)
}

// run checks that the world ended cleanly.
func run(t *testing.T, scenario func(*sim.World)) trace.Trace {
	t.Helper()
	result := sim.Run(sim.Config{}, scenario)
	require.NoError(t, result.Undecided)
	require.Empty(t, result.Leaked)
	return result.Trace
}

func TestAHeldRequestDoesNotBlockAnother(t *testing.T) {
	run(t, func(w *sim.World) {
		w.Hold(pick("writer create configmap/a"))
		launch(w, "writer", func(p *sim.Process) {
			p.Go(func() { _ = create(p, "a") })
			p.Go(func() { _ = create(p, "b") })
		})
		w.Settle()
		assert.False(t, exists(w, "a"))
		assert.True(t, exists(w, "b"))
		w.Release(pick("writer create configmap/a"))
		w.Settle()
		assert.True(t, exists(w, "a"))
	})
}

func TestHeldStepsPassOneAtATime(t *testing.T) {
	run(t, func(w *sim.World) {
		w.AddRule(&sim.Rule{Selector: pick("writer create"), Skip: 1})
		launch(w, "writer", func(p *sim.Process) {
			for _, name := range []string{"a", "b", "c"} {
				_ = create(p, name)
			}
		})
		w.Settle()
		assert.Equal(t, []bool{true, false}, []bool{exists(w, "a"), exists(w, "b")})
		assert.True(t, w.Take(pick("writer create"), 0))
		w.Settle()
		assert.Equal(t, []bool{true, false}, []bool{exists(w, "b"), exists(w, "c")})
	})
}

func TestFaultsComeBeforeOrAfterTheEffect(t *testing.T) {
	for selector, stored := range map[string]bool{"writer create": false, "writer create --reply": true} {
		run(t, func(w *sim.World) {
			var err error
			w.AddRule(&sim.Rule{Selector: pick(selector), Failure: &trace.Failure{Code: "Timeout"}})
			launch(w, "writer", func(p *sim.Process) { err = create(p, "a") })
			w.Settle()
			assert.True(t, apierrors.IsTimeout(err), "%s gave %v", selector, err)
			assert.Equal(t, stored, exists(w, "a"), selector)
		})
	}
}

func TestACrashedProcessLeavesNoTrace(t *testing.T) {
	steps := run(t, func(w *sim.World) {
		w.Hold(pick("writer create"))
		launch(w, "writer", func(p *sim.Process) {
			assert.Error(t, create(p, "parked"))
			assert.Error(t, create(p, "later"))
			klog.Info("after the crash")
		})
		w.Crash("writer")
		w.ReleaseAll()
		w.Settle()
		assert.False(t, exists(w, "parked") || exists(w, "later"))
	})
	assert.Zero(t, count(steps, "writer create"))
	assert.Empty(t, steps.Logs("writer"))
}

func TestAPanicOrFatalErrorEndsOnlyItsProcess(t *testing.T) {
	for name, die := range map[string]func(){
		"own goroutine": func() { panic("boom") },
		"upstream loop": func() { go wait.Until(func() { panic("boom") }, time.Second, nil) },
		"klog":          func() { klog.FlushAndExit(0, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			starts := 0
			steps := run(t, func(w *sim.World) {
				launch(w, "fragile", func(*sim.Process) {
					starts++
					if starts == 1 {
						die()
					}
				})
				w.Settle()
				assert.True(t, w.Running("fragile"))
			})
			assert.Equal(t, 1, count(steps, "fragile crash"))
			assert.Equal(t, 2, starts)
		})
	}
}

func explode() { panic("boom") }

func TestAPanicsMessageListsItsFramesWithoutAddresses(t *testing.T) {
	steps := run(t, func(w *sim.World) {
		launch(w, "fragile", func(*sim.Process) { explode() })
		w.Step()
	})
	assert.Regexp(t, `^panic: boom\n\S+/sim_test\.explode\n\t.*/world_test\.go:\d+(\n\S+\n\t.*\.go:\d+)+$`,
		steps[len(steps)-1].Failure.Message)
}

func TestRulesListsTheRulesInForce(t *testing.T) {
	run(t, func(w *sim.World) {
		hold, fault := &sim.Rule{Selector: pick("a create")}, &sim.Rule{Selector: pick("b get"), Failure: &trace.Failure{}}
		w.AddRule(hold)
		w.AddRule(fault)
		before := w.Rules()
		w.Release(hold.Selector)
		assert.Equal(t, []*sim.Rule{hold, fault}, before)
		assert.Equal(t, []*sim.Rule{fault}, w.Rules())
	})
}

func TestGlobalLogsGoToTheirProcessOnVirtualTime(t *testing.T) {
	steps := run(t, func(w *sim.World) {
		for _, name := range []string{"one", "two"} {
			launch(w, name, func(*sim.Process) {
				go func() {
					time.Sleep(time.Hour)
					klog.V(5).Infof("I am %s", name)
					klog.V(6).Info("too quiet")
					utilruntime.HandleError(errors.New(name + " failed"))
				}()
			})
		}
		w.Advance(2 * time.Hour)
	})
	logs := steps.Logs("two")
	require.Len(t, logs, 2)
	assert.Equal(t, "I am two", logs[0].Text)
	assert.Contains(t, logs[0].Source, "world_test.go:")
	assert.Equal(t, time.Hour, logs[0].Time.Truncate(time.Second))
	assert.True(t, logs[1].Error)
	assert.Contains(t, logs[1].Source, "world_test.go:")
}

func retrying(p *sim.Process) {
	queue := p.NewQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, 5*time.Minute))
	p.Work(queue, 1, func(_ context.Context, key string) error { return create(p, key) })
	queue.Add("a")
}

func TestSettleWaitsOutAFaultThatEnds(t *testing.T) {
	run(t, func(w *sim.World) {
		w.AddRule(&sim.Rule{Selector: pick("writer create"), Times: 7, Failure: &trace.Failure{}})
		launch(w, "writer", retrying)
		assert.Empty(t, w.Settle())
		assert.True(t, exists(w, "a"))
	})
}

func TestSettleNamesRetriesThatFailTheSameWay(t *testing.T) {
	run(t, func(w *sim.World) {
		w.AddRule(&sim.Rule{Selector: pick("writer create"), Failure: &trace.Failure{}})
		launch(w, "writer", retrying)
		assert.Equal(t, []string{"writer create configmap/a (InternalError, 4 times)"}, w.Settle())
		assert.Less(t, w.Now(), 16*time.Second)

		w.ReleaseAll()
		assert.Empty(t, w.Settle())
		assert.True(t, exists(w, "a"))
	})
}

func TestAMutexHeldAcrossAStepIsAStall(t *testing.T) {
	result := sim.Run(sim.Config{}, func(w *sim.World) {
		launch(w, "careless", func(p *sim.Process) {
			var mu sync.Mutex
			for _, name := range []string{"a", "b"} {
				p.Go(func() {
					mu.Lock()
					defer mu.Unlock()
					_ = create(p, name)
				})
			}
		})
	})
	assert.ErrorContains(t, result.Undecided, "waits for a mutex")
	assert.ErrorContains(t, result.Undecided, "TestAMutexHeldAcrossAStepIsAStall")
}

func TestARunThatNeverSettlesIsUndecided(t *testing.T) {
	result := sim.Run(sim.Config{MaxSteps: 100}, func(w *sim.World) {
		launch(w, "spinner", func(p *sim.Process) {
			for p.Context().Err() == nil {
				_ = create(p, "a")
			}
		})
		w.Settle()
	})
	assert.ErrorContains(t, result.Undecided, "step limit reached")
	assert.Len(t, result.Trace, 100)
}

// Only -race can fail this, by a crash.
func TestTimersThatFireTogetherDoNotCrashTheRaceDetector(t *testing.T) {
	const goroutines, timers = 8, 20_000
	var fired atomic.Int64
	run(t, func(*sim.World) {
		var all sync.WaitGroup
		for range goroutines {
			all.Go(func() {
				for range timers {
					<-time.After(0)
				}
				fired.Add(timers)
			})
		}
		all.Wait()
	})
	assert.EqualValues(t, goroutines*timers, fired.Load())
}

func TestALeakedGoroutineIsReported(t *testing.T) {
	result := sim.Run(sim.Config{}, func(w *sim.World) {
		launch(w, "leaky", func(*sim.Process) { <-make(chan struct{}) })
	})
	assert.NoError(t, result.Undecided)
	assert.Contains(t, result.Leaked, "TestALeakedGoroutineIsReported")
}

func TestLeakedGoroutinesAreListedByWhatStartedThem(t *testing.T) {
	result := sim.Run(sim.Config{}, func(*sim.World) {
		leakSecond()
		leakFirst()
		leakSecond()
	})
	assert.Regexp(t, `(?s)^[^\n]*\n[^\n]*leakFirst.*leakSecond`, result.Leaked)
	assert.Equal(t, "github.com/csisim/csisim/sim_test.leakFirst", result.LeakedBy)
}

func leakFirst()  { go func() { <-make(chan struct{}) }() }
func leakSecond() { go func() { <-make(chan struct{}) }() }

func TestAScenarioThatBlocksForEverIsUndecided(t *testing.T) {
	result := sim.Run(sim.Config{}, func(*sim.World) { <-make(chan struct{}) })
	assert.ErrorContains(t, result.Undecided, "the scenario waits for something that nothing will do")
}

func TestTheLongestDurationDoesNotOverflowTheClock(t *testing.T) {
	run(t, func(w *sim.World) {
		var woke atomic.Bool
		launch(w, "sleeper", func(p *sim.Process) { woke.Store(p.Sleep("long", math.MaxInt64)) })
		launch(w, "writer", func(p *sim.Process) {
			p.Sleep("short", time.Minute)
			_ = create(p, "late")
		})
		assert.True(t, w.Until(math.MaxInt64, func() bool { return exists(w, "late") }))
		assert.False(t, woke.Load())
	})
}

// Keys come in map order, fail together, fall due together, and race to log and record.
func TestRacesInsideAProcessDoNotReachTheTrace(t *testing.T) {
	traceOf := func(seed uint64) string {
		result := sim.Run(sim.Config{Strategy: sim.Random(sim.Seeded(seed))}, func(w *sim.World) {
			w.AddRule(&sim.Rule{Selector: pick("racy create"), Times: 12, Failure: &trace.Failure{}})
			launch(w, "racy", func(p *sim.Process) {
				queue, recorder := p.NewQueue(workqueue.DefaultTypedItemBasedRateLimiter[string]()), p.Recorder("racy")
				p.Work(queue, 4, func(_ context.Context, key string) error {
					klog.Info("syncing ", key)
					recorder.Event(configMap("all"), corev1.EventTypeNormal, "Sync", key)
					return create(p, key)
				})
				keys := map[string]bool{}
				for i := range 8 {
					keys[fmt.Sprint("key-", i)] = true
					p.Go(func() { klog.Info("goroutine ", i) })
				}
				for key := range keys {
					queue.AddAfter(key, time.Second)
				}
			})
			w.Settle()
		})
		var text bytes.Buffer
		require.NoError(t, result.Trace.WriteJSON(&text))
		return text.String()
	}
	first := traceOf(1)
	for range 20 {
		require.Equal(t, first, traceOf(1))
	}
	assert.NotEqual(t, first, traceOf(2))
}

func TestCombinedEventsDoNotMakeTheTraceRandom(t *testing.T) {
	var want []string
	for i := range 20 {
		want = append(want, fmt.Sprint("attempt ", i%10))
	}
	steps := run(t, func(w *sim.World) {
		launch(w, "controller", func(p *sim.Process) {
			recorder := p.Recorder("controller")
			for _, message := range want {
				recorder.Event(configMap("a"), corev1.EventTypeWarning, "Failed", message)
			}
			<-p.Context().Done()
		})
		w.Advance(time.Second)
	})
	var got []string
	for _, step := range steps {
		for _, event := range step.Events {
			got = append(got, event.Message)
		}
	}
	assert.ElementsMatch(t, want, got)
}

func TestSecretsStayOutOfTheTrace(t *testing.T) {
	steps := run(t, func(w *sim.World) {
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: "key"}, StringData: map[string]string{"password": "hunter2"},
		}
		stored, err := w.Client().CoreV1().Secrets("default").Create(context.Background(), secret, metav1.CreateOptions{})
		assert.NoError(t, err)
		assert.Equal(t, "hunter2", string(stored.Data["password"]))
	})
	assert.Equal(t, "***stripped***", string(steps[0].Changes[0].After.(*corev1.Secret).Data["password"]))
}

func TestAnExitWaitsUntilTheProcessIsQuiescent(t *testing.T) {
	result := sim.Run(sim.Config{}, func(w *sim.World) {
		w.Add("quitter", func(p *sim.Process) {
			exiting := make(chan struct{})
			p.Go(func() {
				<-exiting
				klog.Info("exiting")
			})
			defer close(exiting)
			p.Exit("done")
		})
		w.Start("quitter")
	})
	require.Len(t, result.Trace[0].Logs, 1)
	assert.Equal(t, "exiting", result.Trace[0].Logs[0].Text)
}
