package sim_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

func userCreates(t *testing.T, w *sim.World, names ...string) {
	for _, name := range names {
		_, err := w.Client().CoreV1().ConfigMaps("default").Create(context.Background(), configMap(name), metav1.CreateOptions{})
		assert.NoError(t, err)
	}
}

func userDeletes(t *testing.T, w *sim.World, name string) {
	assert.NoError(t, w.Client().CoreV1().ConfigMaps("default").Delete(context.Background(), name, metav1.DeleteOptions{}))
}

// watchConfigMaps starts an informer of the process, with a handler that writes down what it hears.
func watchConfigMaps(p *sim.Process, heard *[]string) cache.SharedIndexInformer {
	factory := p.Informers(0)
	informer := factory.For(&corev1.ConfigMap{})
	hear(informer, heard)
	factory.Start()
	return informer
}

func TestFrozenWorkersFinishTheirKeyAndTakeNoOther(t *testing.T) {
	steps := run(t, func(w *sim.World) {
		var queue workqueue.TypedRateLimitingInterface[string]
		var process *sim.Process
		var synced []string
		w.Hold(pick("p create configmap/a"))
		launch(w, "p", func(p *sim.Process) {
			process, queue = p, p.NewQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
			p.Work(queue, 2, func(_ context.Context, key string) error {
				synced = append(synced, key)
				return create(p, key)
			})
			queue.Add("a")
		})
		assert.False(t, w.CanFreezeHandlers("p"))
		assert.True(t, w.CanFreezeWorkers("p"))
		assert.True(t, w.FreezeWorkers("p"))
		assert.False(t, w.CanFreezeWorkers("p") || w.FreezeHandlers("p") || w.Freeze("p") || w.Frozen("p"))
		assert.True(t, w.PartlyFrozen("p") && process.Active("p"))

		queue.Add("b")
		queue.AddAfter("b", time.Second)
		w.ReleaseAll()
		w.Settle()
		assert.True(t, exists(w, "a"))
		assert.Equal(t, []string{"a"}, synced)

		assert.True(t, w.Thaw("p"))
		w.Settle()
		assert.Equal(t, []string{"a", "b"}, synced)

		w.FreezeWorkers("p")
		w.Crash("p")
		w.Start("p")
		assert.False(t, w.PartlyFrozen("p"))
		assert.Equal(t, []string{"a", "b", "a"}, synced)
	})
	assert.False(t, slices.ContainsFunc(steps, func(s trace.Step) bool { return s.Kind == trace.Freeze && s.Fault }))
}

func TestFrozenHandlersHearEverythingLaterAndInOrder(t *testing.T) {
	run(t, func(w *sim.World) {
		var prompt, late []string
		var informer cache.SharedIndexInformer
		userCreates(t, w, "a")
		launch(w, "prompt", func(p *sim.Process) { watchConfigMaps(p, &prompt) })
		launch(w, "late", func(p *sim.Process) { informer = watchConfigMaps(p, &late) })
		assert.True(t, w.FreezeHandlers("late"))
		w.Settle()
		userCreates(t, w, "b", "c")
		userDeletes(t, w, "b")
		w.Settle()
		assert.Equal(t, []string{"default/a", "default/c"}, informer.GetStore().ListKeys())
		assert.Empty(t, late)
		assert.False(t, informer.HasSynced(), "the handler has not heard of the first list")

		w.Thaw("late")
		assert.Len(t, prompt, 4)
		assert.Equal(t, prompt, late)
		assert.True(t, informer.HasSynced())
	})
}

func TestNoNotificationOvertakesABlockedBacklog(t *testing.T) {
	run(t, func(w *sim.World) {
		var heard []string
		launch(w, "p", func(p *sim.Process) {
			factory := p.Informers(0)
			_, _ = factory.For(&corev1.ConfigMap{}).AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
				name := object.(*corev1.ConfigMap).Name
				_, _ = p.Client().CoreV1().ConfigMaps("default").Get(p.Context(), name, metav1.GetOptions{})
				heard = append(heard, name)
			}})
			factory.Start()
		})
		w.Settle()
		w.FreezeHandlers("p")
		userCreates(t, w, "a", "b")
		w.Settle()
		w.Hold(pick("p get configmap/a"))
		w.Thaw("p")
		userCreates(t, w, "c")
		w.Settle()
		assert.Empty(t, heard)
		w.FreezeHandlers("p")
		w.ReleaseAll()
		w.Settle()
		assert.Equal(t, []string{"a"}, heard)
		w.Thaw("p")
		w.Settle()
		assert.Equal(t, []string{"a", "b", "c"}, heard)
	})
}

func TestAWriteCanLandAfterItsSenderHasGone(t *testing.T) {
	write := pick("p create configmap/a")
	for name, lose := range map[string]func(*sim.World){
		"crash":    func(w *sim.World) { w.Crash("p") },
		"deadline": func(w *sim.World) { w.Advance(2 * time.Second) },
		"timeout": func(w *sim.World) {
			w.AddRule(&sim.Rule{Selector: write, Failure: &trace.Failure{Code: "Timeout"}})
			w.Take(write, 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			var waited *trace.Step
			config := sim.Config{OnWait: func(s *trace.Step) {
				if write.Matches(s) {
					waited = s
				}
			}}
			sim.Run(config, func(w *sim.World) {
				w.Hold(write)
				launch(w, "p", func(p *sim.Process) {
					ctx, cancel := context.WithTimeout(p.Context(), time.Second)
					defer cancel()
					_, _ = p.ClientWithin(ctx).CoreV1().ConfigMaps("default").Create(ctx, configMap("a"), metav1.CreateOptions{})
				})
				assert.Empty(t, w.LateWrites())
				lose(w)
				w.Advance(30 * time.Second)
				assert.False(t, exists(w, "a"))
				assert.Equal(t, []tracedata.Selector{write}, w.LateWrites())

				before, numbered := len(w.Trace()), waited.N
				assert.True(t, w.TakeLate(write))
				assert.False(t, w.TakeLate(write))
				assert.True(t, exists(w, "a"))
				assert.Empty(t, w.Waiting(), "it has no reply")
				landed := &w.Trace()[before]
				assert.True(t, tracedata.IsLateWrite(landed) && landed.Fault && landed.Failure == nil, landed)
				assert.Equal(t, numbered, waited.N)
			})
		})
	}
}

func TestWhatCannotLandLate(t *testing.T) {
	run(t, func(w *sim.World) {
		w.Hold(pick("p get"))
		w.Hold(pick("p create configmap/held"))
		w.Hold(pick("p create configmap/done --reply"))
		w.AddRule(&sim.Rule{Selector: pick("p create configmap/refused"), Failure: &trace.Failure{Code: "Forbidden"}})
		launch(w, "p", func(p *sim.Process) {
			p.Go(func() { _, _ = p.Client().CoreV1().ConfigMaps("default").Get(p.Context(), "a", metav1.GetOptions{}) })
			for _, name := range []string{"held", "done", "refused"} {
				p.Go(func() { _ = create(p, name) })
			}
		})
		w.Settle()
		w.Crash("p")
		w.Advance(33 * time.Second)
		assert.Equal(t, []tracedata.Selector{pick("p create configmap/held")}, w.LateWrites())
		w.Advance(2 * time.Second)
		assert.False(t, w.TakeLate(pick("p create")), "the API server has given up on it")
	})
}

func TestAStaleListLacksTheLatestWrites(t *testing.T) {
	// Revision 6 is the set-up's. The Event counts as a write, but takes no revision.
	for writes, want := range map[int][]string{
		0:  {"add b@8 true", "add setup@6 true"},
		2:  {"add a@7 true", "add b@8 true", "add setup@6 true", "delete a@9"},
		3:  {"add a@7 true", "add setup@6 true", "add b@8 false", "delete a@9"},
		99: {"add setup@6 true", "add a@7 false", "add b@8 false", "delete a@9"},
	} {
		var heard []string
		var live *corev1.ConfigMapList
		steps := run(t, func(w *sim.World) {
			w.Setup(func() { userCreates(t, w, "setup") })
			userCreates(t, w, "a", "b")
			event := &corev1.Event{ObjectMeta: metav1.ObjectMeta{Name: "e"}}
			_, err := w.Client().CoreV1().Events("default").Create(context.Background(), event, metav1.CreateOptions{})
			assert.NoError(t, err)
			userDeletes(t, w, "a")
			w.Add("p", func(p *sim.Process) {
				watchConfigMaps(p, &heard)
				live, _ = p.Client().CoreV1().ConfigMaps("default").List(p.Context(), metav1.ListOptions{})
			})
			w.StartStale("p", writes)
			w.Settle()
		})
		assert.Equal(t, want, heard, writes)
		assert.Equal(t, "9", live.ResourceVersion)
		for _, step := range steps {
			if step.Kind == trace.Watch && assert.NotZero(t, step.Cause) {
				assert.Equal(t, step.Object, steps[step.Cause-1].Object)
			}
		}
	}
}

func TestAUsersControllerListsStaleOnceAndCanHaveItsHandlersFrozen(t *testing.T) {
	for _, ours := range []bool{false, true} {
		run(t, func(w *sim.World) {
			var heard []string
			var polled *corev1.ConfigMapList
			userCreates(t, w, "a")
			userDeletes(t, w, "a")
			w.Add("p", func(p *sim.Process) {
				p.RunController(func(ctx context.Context, config *rest.Config) (err error) {
					client := kubernetes.NewForConfigOrDie(config)
					informer := informers.NewSharedInformerFactory(client, 0).Core().V1().ConfigMaps().Informer()
					if ours {
						source := cache.NewListWatchFromClient(client.CoreV1().RESTClient(), "configmaps", "", fields.Everything())
						informer = sim.NewInformer(source, &corev1.ConfigMap{}, 0, nil)
					}
					hear(informer, &heard)
					go informer.RunWithContext(ctx)
					cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
					polled, err = client.CoreV1().ConfigMaps("").List(ctx, metav1.ListOptions{ResourceVersion: "0"})
					return err
				})
			})
			w.StartStale("p", 1)
			w.Settle()
			assert.Equal(t, []string{"add a@6 true", "delete a@7"}, heard)
			assert.Empty(t, polled.Items)
			assert.False(t, w.CanFreezeWorkers("p"))
			assert.Equal(t, ours, w.CanFreezeHandlers("p"))
			if ours {
				w.FreezeHandlers("p")
				userCreates(t, w, "b")
				w.Settle()
				assert.Len(t, heard, 2)
				w.Thaw("p")
				assert.Len(t, heard, 3)
			}
		})
	}
}
