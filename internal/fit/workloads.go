package fit

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/manifest"
)

// workload is a pod, or an object that makes pods.
type workload struct {
	namespace string
	labels    map[string]string
	spec      *corev1.PodSpec
	// replicas is the number of pods that run at once. It is zero for a DaemonSet, which takes what nodes there are.
	replicas int
}

// workloadOf has an empty spec if the object makes no pods.
func workloadOf(object runtime.Object) workload {
	of := func(owner metav1.Object, template *corev1.PodTemplateSpec, replicas *int32) workload {
		return workload{namespaceOf(owner), template.Labels, &template.Spec, int(ptr.Deref(replicas, 1))}
	}
	switch o := object.(type) {
	case *corev1.Pod:
		return workload{namespaceOf(o), o.Labels, &o.Spec, 1}
	case *appsv1.Deployment:
		return of(o, &o.Spec.Template, o.Spec.Replicas)
	case *appsv1.ReplicaSet:
		return of(o, &o.Spec.Template, o.Spec.Replicas)
	case *appsv1.StatefulSet:
		return of(o, &o.Spec.Template, o.Spec.Replicas)
	case *appsv1.DaemonSet:
		return of(o, &o.Spec.Template, new(int32(0)))
	case *batchv1.Job:
		return of(o, &o.Spec.Template, o.Spec.Parallelism)
	case *batchv1.CronJob:
		return of(o, &o.Spec.JobTemplate.Spec.Template, new(int32(0)))
	}
	return workload{spec: &corev1.PodSpec{}}
}

// PodSpecOf gives the spec of a pod or of a workload's pods. For any other object it is empty.
func PodSpecOf(object runtime.Object) *corev1.PodSpec { return workloadOf(object).spec }

// MakesPods reports whether an object is a pod, or a workload whose pods are simulated.
func MakesPods(object manifest.Object) bool { return len(PodSpecOf(object.Object).Containers) > 0 }

// IsIdle reports whether an object is a workload with PVCs that makes no pod, since it is suspended or has no replicas.
func IsIdle(object manifest.Object) bool {
	w := workloadOf(object.Object)
	idle := w.replicas == 0
	switch o := object.Object.(type) {
	case *appsv1.DaemonSet:
		idle = false
	case *batchv1.Job:
		idle = idle || ptr.Deref(o.Spec.Suspend, false)
	case *batchv1.CronJob:
		idle = o.Annotations[ranOnceAnnotation] == ""
	}
	return idle && MakesPods(object) && (len(claimsIn(object.Object)) > 0 ||
		slices.ContainsFunc(w.spec.Volumes, func(volume corev1.Volume) bool { return volume.PersistentVolumeClaim != nil }))
}

func namespaceOf(object metav1.Object) string {
	return cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)
}

// claimsIn gives a claim, or the claims that a workload makes.
func claimsIn(object runtime.Object) (claims []*corev1.PersistentVolumeClaim) {
	switch o := object.(type) {
	case *corev1.PersistentVolumeClaim:
		return append(claims, o)
	case *appsv1.StatefulSet:
		for i := range o.Spec.VolumeClaimTemplates {
			claims = append(claims, &o.Spec.VolumeClaimTemplates[i])
		}
	}
	for _, volume := range PodSpecOf(object).Volumes {
		if volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil {
			template := volume.Ephemeral.VolumeClaimTemplate
			claims = append(claims, &corev1.PersistentVolumeClaim{ObjectMeta: template.ObjectMeta, Spec: template.Spec})
		}
	}
	return claims
}

const (
	helmHookAnnotation = "helm.sh/hook"
	// manualJobAnnotation is what "kubectl create job --from" puts on a CronJob's Job.
	manualJobAnnotation = "cronjob.kubernetes.io/instantiate"
	// ranOnceAnnotation marks a CronJob that csisim has suspended, and names the Job that ran in its place.
	ranOnceAnnotation = "csisim/ran-as"
)

type stage int

const (
	beforeInstall stage = iota
	install
	afterInstall
)

// stageOf lets Helm's hooks run when Helm would run them, and a CronJob find the application running.
func stageOf(object manifest.Object) stage {
	annotations := object.Object.(metav1.Object).GetAnnotations()
	switch hooks := annotations[helmHookAnnotation]; {
	case strings.Contains(hooks, "pre-install"):
		return beforeInstall
	case strings.Contains(hooks, "post-install"), annotations[manualJobAnnotation] != "":
		return afterInstall
	}
	return install
}

// leaveOutHelmHooks drops what "helm template" prints and "helm install" does not create, such as a chart's tests.
func (p *planner) leaveOutHelmHooks() {
	p.objects = slices.DeleteFunc(p.objects, func(object manifest.Object) bool {
		hooks, isHook := object.Object.(metav1.Object).GetAnnotations()[helmHookAnnotation]
		later := isHook && !strings.Contains(hooks, "install")
		if later {
			p.assume("a first installation, so Helm's hooks for tests, upgrades and deletion are left out")
		}
		return later
	})
}

// runCronJobsOnce replaces each schedule, whose next time may be months away, with one Job.
func (p *planner) runCronJobsOnce() {
	for i, object := range p.objects {
		cronJob, ok := object.Object.(*batchv1.CronJob)
		if !ok || ptr.Deref(cronJob.Spec.Suspend, false) {
			continue
		}
		cronJob = cronJob.DeepCopy()
		cronJob.Spec.Suspend = new(true)
		metav1.SetMetaDataAnnotation(&cronJob.ObjectMeta, ranOnceAnnotation, cronJob.Name+"-once")
		p.objects[i] = changed(object, cronJob)
		template := cronJob.Spec.JobTemplate.DeepCopy()
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, manualJobAnnotation, "manual")
		p.add(&batchv1.Job{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
			Name: cronJob.Annotations[ranOnceAnnotation], Namespace: cronJob.Namespace, Labels: template.Labels, Annotations: template.Annotations,
		}}, object)
		p.assume("that each CronJob runs once, after all else has started, as a Job named NAME-once")
	}
}
