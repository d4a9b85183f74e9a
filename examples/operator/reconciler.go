package operator

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const databaseLabel = "example.com/database"

// Reconciler gives each Database a claim and a pod, which go when it goes. The zero value is correct.
type Reconciler struct {
	// TrustCache plants a stale-cache bug. The claim gets a generated name, so nothing stops a
	// second one while the cache has yet to hear of the first.
	TrustCache bool
	// AdoptLater plants a crash-between-writes bug. The claim gets its owner by a second write,
	// and a reconciler that finds the claim there takes that to have been done.
	AdoptLater bool

	client client.Client
}

// SetupWithManager adds the reconciler to a manager.
func (r Reconciler) SetupWithManager(manager ctrl.Manager) error {
	r.client = manager.GetClient()
	return ctrl.NewControllerManagedBy(manager).For(&Database{}).Owns(&corev1.PersistentVolumeClaim{}).Owns(&corev1.Pod{}).Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var database Database
	if err := r.client.Get(ctx, request.NamespacedName, &database); err != nil || database.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	claim, err := r.ensureClaim(ctx, &database)
	if err != nil {
		return ctrl.Result{}, err
	}
	pod, err := r.ensurePod(ctx, &database, claim)
	if err != nil {
		return ctrl.Result{}, err
	}
	phase := "Starting"
	if pod.Status.Phase == corev1.PodRunning {
		phase = "Ready"
	}
	if database.Status.Phase == phase {
		return ctrl.Result{}, nil
	}
	database.Status.Phase = phase
	return ctrl.Result{}, client.IgnoreNotFound(r.client.Status().Update(ctx, &database))
}

func (r Reconciler) ensureClaim(ctx context.Context, database *Database) (name string, err error) {
	labels := client.MatchingLabels{databaseLabel: database.Name}
	var claims corev1.PersistentVolumeClaimList
	if err := r.client.List(ctx, &claims, client.InNamespace(database.Namespace), labels); err != nil {
		return "", err
	}
	if len(claims.Items) > 0 {
		return slices.MinFunc(claims.Items, func(a, b corev1.PersistentVolumeClaim) int { return strings.Compare(a.Name, b.Name) }).Name, nil
	}

	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: database.Name, Namespace: database.Namespace, Labels: labels},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: database.Spec.Size}},
		},
	}
	if r.TrustCache {
		claim.Name, claim.GenerateName = "", database.Name+"-"
	}
	ctrl.LoggerFrom(ctx).Info("Creating the claim")
	if r.AdoptLater {
		err = r.createThenAdopt(ctx, database, claim)
	} else {
		err = r.createOwned(ctx, database, claim)
	}
	return claim.Name, err
}

func (r Reconciler) createOwned(ctx context.Context, database *Database, object client.Object) error {
	if err := ctrl.SetControllerReference(database, object, Scheme); err != nil {
		return err
	}
	// The cache may not have heard of it yet.
	return client.IgnoreAlreadyExists(r.client.Create(ctx, object))
}

// createThenAdopt gets over API errors, so only a crash can come between its writes.
func (r Reconciler) createThenAdopt(ctx context.Context, database *Database, claim *corev1.PersistentVolumeClaim) error {
	return retry.OnError(wait.Backoff{Steps: 20, Duration: time.Second}, func(error) bool { return ctx.Err() == nil }, func() error {
		if err := r.client.Create(ctx, claim.DeepCopy()); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
		owned := claim.DeepCopy()
		if err := ctrl.SetControllerReference(database, owned, Scheme); err != nil {
			return err
		}
		return r.client.Patch(ctx, owned, client.MergeFrom(claim))
	})
}

func (r Reconciler) ensurePod(ctx context.Context, database *Database, claim string) (*corev1.Pod, error) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: database.Name, Namespace: database.Namespace}}
	if err := r.client.Get(ctx, client.ObjectKeyFromObject(pod), pod); !apierrors.IsNotFound(err) {
		return pod, err
	}
	pod.Spec = corev1.PodSpec{
		Containers: []corev1.Container{{Name: "database", Image: database.Spec.Image, VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}}},
		Volumes: []corev1.Volume{{
			Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}},
		}},
	}
	return pod, r.createOwned(ctx, database, pod)
}
