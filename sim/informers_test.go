package sim_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// hear writes down what an informer tells a handler.
func hear(informer cache.SharedIndexInformer, heard *[]string) {
	note := func(format string, args ...any) { *heard = append(*heard, fmt.Sprintf(format, args...)) }
	version := func(object any) string {
		return object.(*corev1.ConfigMap).Name + "@" + object.(*corev1.ConfigMap).ResourceVersion
	}
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(object any, initial bool) { note("add %s %v", version(object), initial) },
		UpdateFunc: func(old, object any) { note("update %s %s", version(old), version(object)) },
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				note("tombstone %s", version(tombstone.Obj))
			} else {
				note("delete %s", version(object))
			}
		},
	})
}

func TestInformersTellHandlersWhatClientGosDo(t *testing.T) {
	var ours, theirs []string
	steps := run(t, func(w *sim.World) {
		ctx, maps := context.Background(), w.Client().CoreV1().ConfigMaps("default")
		must := func(_ *corev1.ConfigMap, err error) { assert.NoError(t, err) }
		must(maps.Create(ctx, configMap("old"), metav1.CreateOptions{}))
		launch(w, "ours", func(p *sim.Process) {
			factory := p.Informers(time.Minute)
			hear(factory.Core().V1().ConfigMaps().Informer(), &ours)
			factory.Start()
		})
		launch(w, "theirs", func(p *sim.Process) {
			factory := informers.NewSharedInformerFactory(p.Client(), time.Minute)
			hear(factory.Core().V1().ConfigMaps().Informer(), &theirs)
			factory.Start(p.Context().Done())
		})
		w.Advance(5 * time.Second)
		must(maps.Create(ctx, configMap("brief"), metav1.CreateOptions{}))
		assert.NoError(t, maps.Delete(ctx, "brief", metav1.DeleteOptions{}))
		w.Advance(5 * time.Second)

		w.AddRule(&sim.Rule{Selector: pick("* watch"), Times: 2, Failure: &trace.Failure{Code: "Closed"}})
		must(maps.Create(ctx, configMap("kept"), metav1.CreateOptions{}))
		w.Advance(5 * time.Second)

		w.AddRule(&sim.Rule{Selector: pick("* watch"), Times: 2, Failure: &trace.Failure{Code: "Expired"}})
		assert.NoError(t, maps.Delete(ctx, "old", metav1.DeleteOptions{}))
		w.Advance(70 * time.Second)
	})
	assert.ElementsMatch(t, theirs, ours)
	assert.Len(t, ours, 7, "%v", ours)
	assert.Equal(t, 2, count(steps, "ours list"), "a closed watch resumes, and an expired one lists again")
	assert.Equal(t, 3, count(steps, "ours open-watch"))
}

func TestWatchesLagIndependentlyAndDropNothing(t *testing.T) {
	heard := map[string]*[]string{"slow": {}, "fast": {}}
	run(t, func(w *sim.World) {
		for _, name := range []string{"slow", "fast"} {
			launch(w, name, func(p *sim.Process) {
				factory := p.Informers(0)
				hear(factory.Core().V1().ConfigMaps().Informer(), heard[name])
				factory.Start()
			})
		}
		w.Settle()
		w.Hold(pick("slow watch configmap/map-0"))
		for i := range 300 {
			_, err := w.Client().CoreV1().ConfigMaps("default").Create(context.Background(),
				configMap(fmt.Sprint("map-", i)), metav1.CreateOptions{})
			assert.NoError(t, err)
		}
		w.Settle()
		assert.Len(t, *heard["fast"], 300)
		assert.Empty(t, *heard["slow"])
		w.ReleaseAll()
		w.Settle()
	})
	assert.Equal(t, heard["fast"], heard["slow"])
}

func TestAnInformerDoesNotSpinOnBrokenWatches(t *testing.T) {
	for _, code := range []string{"Closed", "Expired"} {
		steps := run(t, func(w *sim.World) {
			launch(w, "reader", func(p *sim.Process) {
				factory := p.Informers(0)
				factory.Core().V1().ConfigMaps().Informer()
				factory.Start()
			})
			w.AddRule(&sim.Rule{Selector: pick("reader watch"), Failure: &trace.Failure{Code: code}})
			for i := range 60 {
				_, err := w.Client().CoreV1().ConfigMaps("default").Create(context.Background(),
					configMap(fmt.Sprint("map-", i)), metav1.CreateOptions{})
				assert.NoError(t, err)
				w.Advance(time.Second)
			}
		})
		assert.InDelta(t, 10, count(steps, "reader open-watch"), 6, code)
	}
}

func TestAGuardedCacheReportsChangesInPlace(t *testing.T) {
	result := sim.Run(sim.Config{}, func(w *sim.World) {
		w.Add("careless", func(p *sim.Process) {
			informers := p.Informers(0).Guarded()
			_, err := informers.For(&corev1.ConfigMap{}).AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
				if added := object.(*corev1.ConfigMap); added.Name != "untouched" {
					added.Labels = map[string]string{"seen": "yes"}
				}
			}})
			assert.NoError(t, err)
			informers.Start()
		})
		w.Start("careless")
		maps := w.Client().CoreV1().ConfigMaps("default")
		for _, name := range []string{"deleted", "kept", "untouched"} {
			_, err := maps.Create(context.Background(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}},
				metav1.CreateOptions{})
			assert.NoError(t, err)
		}
		w.Settle()
		assert.NoError(t, maps.Delete(context.Background(), "deleted", metav1.DeleteOptions{}))
		w.Settle()
		w.CheckCaches()
	})
	var changed []string
	for _, step := range result.Trace {
		for _, mutation := range step.Mutations {
			changed = append(changed, mutation.Process+" "+mutation.Object.String())
		}
	}
	assert.Equal(t, []string{"careless configmap/deleted", "careless configmap/kept"}, changed)
}

func TestAnIdleResyncIsSkippedUntilSomethingHappens(t *testing.T) {
	run(t, func(w *sim.World) {
		resyncs := 0
		launch(w, "writer", func(p *sim.Process) { _ = create(p, "first") })
		launch(w, "reader", func(p *sim.Process) {
			informers := p.Informers(time.Minute)
			informers.SkipIdleResyncs()
			_, err := informers.Core().V1().ConfigMaps().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
				UpdateFunc: func(_, _ any) { resyncs++ },
			})
			assert.NoError(t, err)
			informers.Sync()
		})
		w.Advance(time.Hour)
		assert.Equal(t, 1, resyncs)
		launch(w, "bystander", func(*sim.Process) {})
		w.Advance(time.Hour)
		assert.Equal(t, 2, resyncs)
	})
}

func TestEndlessResyncsAreUndecided(t *testing.T) {
	result := sim.Run(sim.Config{}, func(w *sim.World) {
		launch(w, "busy", func(p *sim.Process) {
			queue := p.NewQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
			p.Work(queue, 1, func(context.Context, string) error { return nil })
			for p.Sleep("resync", time.Minute) {
				for key := range 1000 {
					queue.Add(strconv.Itoa(key))
				}
			}
		})
		w.Advance(24 * time.Hour)
	})
	assert.ErrorContains(t, result.Undecided, "sync limit reached")
}
