package operator_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/examples/operator"
	"github.com/csisim/csisim/scenarios"
)

// These tests are about what csisim does for any manager.

var (
	unmodified = ctrl.Options{Scheme: operator.Scheme}
	managers   = map[string]ctrl.Options{"unmodified": unmodified, "repeatable": repeatable}
)

// crowd has several objects at a relist and at a restart, where client-go's informers go in map order.
func crowd(options ctrl.Options, workers int) func(*scenarios.Cluster) {
	options.Controller = config.Controller{MaxConcurrentReconciles: workers}
	return func(c *scenarios.Cluster) {
		install(c, operator.Reconciler{}, options)
		for _, name := range []string{"a", "b"} {
			c.Apply(fmt.Sprintf("{apiVersion: example.com/v1, kind: Database, metadata: {name: %s}, spec: {size: 1Gi}}", name))
		}
		c.Settle()
		c.Fail("operator watch pod", "Expired")
		c.Delete("pod")
		c.Settle()
		c.Crash("operator")
		c.Start("operator")
		c.Delete("database")
		c.AtRest("cleaned-up", func() error { return claimsAtMost(c, 0) })
	}
}

func TestRunsRepeat(t *testing.T) {
	for _, workers := range []int{1, 2} {
		report := scenarios.Explore(t, crowd(repeatable, workers), scenarios.Runs(3), scenarios.ReplayAll())
		assert.Equal(t, report.Runs, report.Replays)
	}
}

func withManager(c *scenarios.Cluster, options ctrl.Options, setup func(context.Context, ctrl.Manager) error) {
	c.ApplyFile("testdata/install.yaml")
	c.Controller("operator", func(ctx context.Context, config *rest.Config) error {
		manager, err := ctrl.NewManager(config, options)
		if err == nil {
			err = setup(ctx, manager)
		}
		if err != nil {
			return err
		}
		return manager.Start(ctx)
	})
	c.ApplyFile("testdata/orders.yaml")
}

func withReconciler(c *scenarios.Cluster, options ctrl.Options, do func(context.Context, ctrl.Manager, *operator.Database) (ctrl.Result, error)) {
	withManager(c, options, func(_ context.Context, manager ctrl.Manager) error {
		return ctrl.NewControllerManagedBy(manager).For(&operator.Database{}).Complete(reconcile.AsReconciler(manager.GetClient(),
			reconcilerFunc(func(ctx context.Context, database *operator.Database) (ctrl.Result, error) {
				return do(ctx, manager, database)
			})))
	})
}

type reconcilerFunc func(context.Context, *operator.Database) (ctrl.Result, error)

func (f reconcilerFunc) Reconcile(ctx context.Context, database *operator.Database) (ctrl.Result, error) {
	return f(ctx, database)
}

// An index makes the manager wait for a cache before it starts its controllers.
func TestAManagerCanCrashAtAnyStepOfItsStart(t *testing.T) {
	for name, options := range managers {
		options.LeaderElection, options.LeaderElectionID, options.LeaderElectionNamespace = true, "operator", "default"
		for _, step := range []string{"", "list pod", "list pod --reply", "create lease", "list database", "create pvc"} {
			result := scenarios.Run(t, func(c *scenarios.Cluster) {
				withManager(c, options, func(ctx context.Context, manager ctrl.Manager) error {
					err := manager.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, "node", func(client.Object) []string { return nil })
					return errors.Join(err, operator.Reconciler{}.SetupWithManager(manager))
				})
				if step != "" {
					c.Until("operator " + step)
				}
				c.Crash("operator")
				c.Start("operator")
				c.Settle()
				assertions.Phase(c, "database/orders", "Ready")
			})
			assert.Empty(t, result.Leaked, "%s, after %q", name, step)
		}
	}
}

func TestLeadersAndEventsRepeat(t *testing.T) {
	options := unmodified
	options.LeaderElection, options.LeaderElectionID, options.LeaderElectionNamespace = true, "operator", "default"
	var traces [2]bytes.Buffer
	for i := range traces {
		result := scenarios.Run(t, func(c *scenarios.Cluster) {
			withReconciler(c, options, func(_ context.Context, manager ctrl.Manager, database *operator.Database) (ctrl.Result, error) {
				manager.GetEventRecorder("operator").Eventf(database, nil, "Normal", "Seen", "Look", "hello")
				return ctrl.Result{}, nil
			})
			c.Settle()
			assertions.Event(c, "database/orders", "Seen", "hello")
			c.Crash("operator")
			c.Start("operator")
			c.Settle()
			assertions.Field(c, "lease/operator", ".spec.leaseTransitions", "1")
			assert.Less(c, c.Trace()[len(c.Trace())-1].Time, 5*time.Minute, "renewals must not keep Settle going")
		})
		assert.Empty(t, result.Leaked)
		require.NoError(t, result.Trace.WriteJSON(&traces[i]))
	}
	assert.True(t, bytes.Equal(traces[0].Bytes(), traces[1].Bytes()), "the traces differ")
}

func TestSettleWaitsForBackOff(t *testing.T) {
	scenarios.Run(t, func(c *scenarios.Cluster) {
		install(c, operator.Reconciler{}, unmodified)
		c.Fail("operator create pvc", "Forbidden", scenarios.Times(0))
		c.ApplyFile("testdata/orders.yaml")
		assert.Contains(c, fmt.Sprint(c.Settle()), "operator create pvc/orders (Forbidden")
		// By now the next retry is minutes away.
		c.Advance(6 * time.Minute)
		c.Release("")
		c.Settle()
		assertions.Phase(c, "database/orders", "Ready")
	})
}

func TestSettleWaitsForRequeuesButNotForEver(t *testing.T) {
	scenarios.Run(t, func(c *scenarios.Cluster) {
		var next time.Time
		beats := 0
		withReconciler(c, unmodified, func(ctx context.Context, manager ctrl.Manager, database *operator.Database) (ctrl.Result, error) {
			if time.Now().Before(next) {
				return ctrl.Result{RequeueAfter: time.Until(next)}, nil
			}
			beats, next = beats+1, time.Now().Add(30*time.Second)
			database.Annotations = map[string]string{"beats": fmt.Sprint(beats)}
			return ctrl.Result{}, manager.GetClient().Update(ctx, database)
		})
		c.Settle()
		assert.InDelta(c, 22, beats, 2)
	})
}

func TestARecoveredPanicIsAFinding(t *testing.T) {
	result := scenarios.Play(func(c *scenarios.Cluster) {
		withReconciler(c, unmodified, func(_ context.Context, _ ctrl.Manager, database *operator.Database) (ctrl.Result, error) {
			database.Labels["seen"] = "yes"
			return ctrl.Result{}, nil
		})
	})
	require.NotEmpty(t, result.Findings)
	assert.Equal(t, "panic", result.Findings[0].Check)
	assert.Equal(t, "operator", result.Findings[0].Blame)
	assert.Contains(t, result.Findings[0].Message, "TestARecoveredPanicIsAFinding")
	assert.Empty(t, result.Leaked)
}

func TestAChangeToTheCacheIsAFinding(t *testing.T) {
	result := scenarios.Play(func(c *scenarios.Cluster) {
		withManager(c, repeatable, func(ctx context.Context, manager ctrl.Manager) error {
			informer, err := manager.GetCache().GetInformer(ctx, &operator.Database{})
			if err == nil {
				_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: func(object any) { object.(*operator.Database).Spec.Image = "mine" }})
			}
			return err
		})
	})
	require.Len(t, result.Findings, 1)
	assert.Equal(t, "cache-mutated", result.Findings[0].Check)
	assert.Equal(t, "operator", result.Findings[0].Blame)
	assert.Contains(t, result.Findings[0].Message, "database/orders")
}

func TestTheGuidesCodeIsThisCode(t *testing.T) {
	guide, err := os.ReadFile("../../docs/controllers.md")
	require.NoError(t, err)
	code, err := os.ReadFile("operator_test.go")
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllSubmatch(guide, -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		assert.Contains(t, string(code), string(block[1]))
	}
}
