package scenarios_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/csisim/csisim/examples/operator"
	"github.com/csisim/csisim/internal/campaign"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// carelessWrites are the writes of carelessOperator. Each has a step that makes it, after skipping so many like it.
var carelessWrites = []struct {
	name, step string
	skip       int
}{
	{"add-finalizer", "operator update database/orders", 0},
	{"create-claim", "operator create pvc/orders-data", 0},
	{"create-settings", "operator create configmap/orders-settings", 0},
	{"status-starting", "operator update-status database/orders", 0},
	{"label-volume", "operator patch pv", 0},
	{"register", "operator update configmap/registry", 0},
	{"delete-seed", "operator delete configmap/orders-seed", 0},
	{"status-ready", "operator patch-status database/orders", 0},
	{"deregister", "operator update configmap/registry", 2},
	{"delete-backup", "operator delete pvc/scratch-backup", 0},
	{"remove-finalizer", "operator patch database/scratch", 0},
}

const (
	cleanUpFinalizer = "example.com/clean-up"
	databasesAreDone = "databases-are-done"
)

// carelessOperator moves a Database through its phases, and makes each write only on the way to the next. It ignores
// the error of the write that it names, and is correct if it names none.
type carelessOperator struct {
	client.Client
	ignores string
}

func (o carelessOperator) check(write string, err error) error {
	if write == o.ignores {
		return nil
	}
	return err
}

func (o carelessOperator) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	db := &operator.Database{}
	err := o.Get(ctx, request.NamespacedName, db)
	switch {
	case err != nil:
		return ctrl.Result{}, client.IgnoreNotFound(err)
	case db.DeletionTimestamp != nil:
		return ctrl.Result{}, o.cleanUp(ctx, db)
	case db.Status.Phase == "":
		return ctrl.Result{}, o.start(ctx, db)
	case db.Status.Phase == "Ready":
		return ctrl.Result{}, nil
	}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: databasePart(db, "data")}
	err = o.Get(ctx, client.ObjectKeyFromObject(claim), claim)
	if apierrors.IsNotFound(err) || err == nil && claim.Status.Phase != corev1.ClaimBound {
		return ctrl.Result{RequeueAfter: 10 * time.Second}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, o.open(ctx, db, claim.Spec.VolumeName)
}

func databasePart(db *operator.Database, part string) metav1.ObjectMeta {
	owner := metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "Database", Name: db.Name, UID: db.UID}
	return metav1.ObjectMeta{Namespace: db.Namespace, Name: db.Name + "-" + part, OwnerReferences: []metav1.OwnerReference{owner}}
}

func (o carelessOperator) start(ctx context.Context, db *operator.Database) error {
	controllerutil.AddFinalizer(db, cleanUpFinalizer)
	if err := o.check("add-finalizer", o.Update(ctx, db)); err != nil {
		return err
	}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: databasePart(db, "data"), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: db.Spec.Size}},
	}}
	if err := o.check("create-claim", o.Create(ctx, claim)); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	settings := &corev1.ConfigMap{ObjectMeta: databasePart(db, "settings"), Data: map[string]string{"image": db.Spec.Image}}
	if err := o.check("create-settings", o.Create(ctx, settings)); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	db.Status.Phase = "Starting"
	return o.check("status-starting", o.Status().Update(ctx, db))
}

func rawMergePatch(format string, values ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, values...))
}

func (o carelessOperator) open(ctx context.Context, db *operator.Database, volumeName string) error {
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: volumeName}}
	if err := o.check("label-volume", o.Patch(ctx, volume, rawMergePatch(`{"metadata": {"labels": {"database": %q}}}`, db.Name))); err != nil {
		return err
	}
	if err := o.changeRegistry(ctx, "register", func(entries map[string]string) { entries[db.Name] = volumeName }); err != nil {
		return err
	}
	// The user's seed holds the first data, which must be loaded only once.
	seed := &corev1.ConfigMap{ObjectMeta: databasePart(db, "seed")}
	if err := o.check("delete-seed", o.Delete(ctx, seed)); client.IgnoreNotFound(err) != nil {
		return err
	}
	return o.check("status-ready", o.Status().Patch(ctx, db, rawMergePatch(`{"status": {"phase": "Ready"}}`)))
}

func (o carelessOperator) cleanUp(ctx context.Context, db *operator.Database) error {
	if err := o.changeRegistry(ctx, "deregister", func(entries map[string]string) { delete(entries, db.Name) }); err != nil {
		return err
	}
	// The user made this claim, so no owner reference removes it.
	backup := &corev1.PersistentVolumeClaim{ObjectMeta: databasePart(db, "backup")}
	if err := o.check("delete-backup", o.Delete(ctx, backup)); client.IgnoreNotFound(err) != nil {
		return err
	}
	before := db.DeepCopyObject().(*operator.Database)
	controllerutil.RemoveFinalizer(db, cleanUpFinalizer)
	return client.IgnoreNotFound(o.check("remove-finalizer", o.Patch(ctx, db, client.MergeFrom(before))))
}

func (o carelessOperator) changeRegistry(ctx context.Context, write string, change func(entries map[string]string)) error {
	registry := &corev1.ConfigMap{}
	if err := o.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "registry"}, registry); err != nil {
		return err
	}
	if registry.Data == nil {
		registry.Data = map[string]string{}
	}
	change(registry.Data)
	return o.check(write, o.Update(ctx, registry))
}

func (o carelessOperator) main(ctx context.Context, config *rest.Config) error {
	uncached := []client.Object{&corev1.ConfigMap{}, &corev1.PersistentVolumeClaim{}}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme: operator.Scheme, Cache: cache.Options{NewInformer: sim.NewInformer},
		Client: client.Options{Cache: &client.CacheOptions{DisableFor: uncached}},
	})
	if err != nil {
		return err
	}
	o.Client = manager.GetClient()
	transitions := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, after := e.ObjectOld.(*operator.Database), e.ObjectNew.(*operator.Database)
		return before.Generation != after.Generation || before.Status.Phase != after.Status.Phase
	}}
	if err := ctrl.NewControllerManagedBy(manager).For(&operator.Database{}).WithEventFilter(transitions).Complete(o); err != nil {
		return err
	}
	return manager.Start(ctx)
}

func installCarelessOperator(c *scenarios.Cluster, ignores string) {
	c.ApplyFile("../examples/operator/testdata/install.yaml")
	c.Controller("operator", carelessOperator{ignores: ignores}.main)
	c.AtRest(databasesAreDone, func() error { return checkDatabases(c) })
}

// useDatabases keeps one Database and deletes another, so that the end shows the effect of every write.
func useDatabases(c *scenarios.Cluster) {
	c.ApplyFile("testdata/databases.yaml")
	c.Settle()
	c.Delete("database/scratch")
}

func twoDatabases(ignores string) func(*scenarios.Cluster) {
	return func(c *scenarios.Cluster) {
		installCarelessOperator(c, ignores)
		useDatabases(c)
	}
}

func checkDatabases(c *scenarios.Cluster) error {
	var problems []error
	want := func(holds bool, problem string) {
		if !holds {
			problems = append(problems, errors.New(problem))
		}
	}
	get := func(reference string) client.Object {
		found, err := c.Object(reference)
		require.NoError(c, err)
		object, _ := found.(client.Object)
		return object
	}
	orders, registry := get("database/orders").(*unstructured.Unstructured), get("configmap/registry").(*corev1.ConfigMap)
	if phase, _, _ := unstructured.NestedString(orders.Object, "status", "phase"); phase != "Ready" {
		return fmt.Errorf("the phase of orders is %q", phase)
	}
	volume := get("pvc/orders-data").(*corev1.PersistentVolumeClaim).Spec.VolumeName
	want(controllerutil.ContainsFinalizer(orders, cleanUpFinalizer), "orders has no finalizer")
	want(get("pv/" + volume).GetLabels()["database"] == "orders", "the volume of orders has no label")
	want(get("configmap/orders-settings") != nil, "orders has no settings")
	want(registry.Data["orders"] == volume, "orders is not registered")
	want(registry.Data["scratch"] == "", "scratch is still registered")
	for _, reference := range []string{"configmap/orders-seed", "database/scratch"} {
		want(get(reference) == nil, reference+" is still there")
	}
	// Whether a deleted claim goes is up to Kubernetes.
	backup := get("pvc/scratch-backup")
	want(backup == nil || backup.GetDeletionTimestamp() != nil, "the backup of scratch was not deleted")
	return errors.Join(problems...)
}

func breaksInvariant(f trace.Finding) bool { return f.Check == databasesAreDone }

// firstRunWithIgnoredError gives the number of the first run that breaks the invariant, or zero if none does.
func firstRunWithIgnoredError(t testing.TB, write string, seed uint64, runs int) int {
	report, err := campaign.Campaign{
		Subject: withoutShrinking{scenarios.SubjectOfFunc(twoDatabases(write))}, Seed: seed, Runs: runs, StopWhen: breaksInvariant,
	}.Run(t.Context())
	require.NoError(t, err)
	require.Zero(t, report.Diverged)
	for _, found := range report.Findings {
		if found.Check == databasesAreDone {
			return found.FirstRun
		}
	}
	return 0
}

func TestAnIgnoredErrorShowsOnlyIfItsWriteFails(t *testing.T) {
	for _, write := range carelessWrites {
		t.Run(write.name, func(t *testing.T) {
			refused := func(ignores string) scenarios.Result {
				return scenarios.Play(func(c *scenarios.Cluster) {
					installCarelessOperator(c, ignores)
					c.Fail(write.step, "", scenarios.Skip(write.skip))
					useDatabases(c)
					c.Settle()
				})
			}
			require.True(t, scenarios.Play(twoDatabases(write.name)).Passed(), "no write fails")
			require.True(t, refused("").Passed(), "the correct operator retries")
			require.True(t, slices.ContainsFunc(refused(write.name).Findings, breaksInvariant))
		})
	}
}

// BenchmarkIgnoredErrors has the other writes.
func TestASearchFindsAnIgnoredError(t *testing.T) {
	first := firstRunWithIgnoredError(t, "label-volume", 1, 100)
	require.NotZero(t, first)
	require.Zero(t, firstRunWithIgnoredError(t, "", 1, first), "the correct operator")
}

// BenchmarkIgnoredErrors reports the first run that shows each ignored error, for five seeds. Zero means none of 100 runs.
func BenchmarkIgnoredErrors(b *testing.B) {
	for _, write := range carelessWrites {
		for seed := uint64(101); seed <= 105; seed++ {
			b.Run(fmt.Sprintf("%s/seed=%d", write.name, seed), func(b *testing.B) {
				b.ReportMetric(float64(firstRunWithIgnoredError(b, write.name, seed, 100)), "first-run")
			})
		}
	}
}
