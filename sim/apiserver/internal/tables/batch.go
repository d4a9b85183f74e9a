package tables

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"
)

var batch = []Layout{
	layout("Name, Status, Completions, Duration, Age, +Containers, +Images, +Selector", func(job *batchv1.Job, now clock) row {
		spec, status := &job.Spec, &job.Status
		completions, took := fmt.Sprintf("%d/%d", status.Succeeded, ptr.Deref(spec.Completions, 1)), ""
		if parallelism := ptr.Deref(spec.Parallelism, 0); spec.Completions == nil && parallelism > 1 {
			completions += fmt.Sprintf(" of %d", parallelism)
		}
		if status.StartTime != nil && status.CompletionTime != nil {
			took = duration.HumanDuration(status.CompletionTime.Sub(status.StartTime.Time))
		} else if status.StartTime != nil {
			took = now.since(*status.StartTime)
		}
		return row{
			job.Name, jobStatus(job), completions, took, now.age(job),
			containers(&spec.Template), images(&spec.Template), metav1.FormatLabelSelector(spec.Selector),
		}
	}),
	layout("Name, Schedule, Timezone, Suspend:boolean, Active:integer, Last Schedule, Age, +Containers, +Images, +Selector",
		func(cronJob *batchv1.CronJob, now clock) row {
			spec, job, last := &cronJob.Spec, &cronJob.Spec.JobTemplate.Spec, none
			if at := cronJob.Status.LastScheduleTime; at != nil {
				last = now.since(*at)
			}
			suspend := "False"
			if ptr.Deref(spec.Suspend, false) {
				suspend = "True"
			}
			return row{
				cronJob.Name, spec.Schedule, ptr.Deref(spec.TimeZone, none), suspend, int64(len(cronJob.Status.Active)), last, now.age(cronJob),
				containers(&job.Template), images(&job.Template), metav1.FormatLabelSelector(job.Selector),
			}
		}),
}

func jobStatus(job *batchv1.Job) string {
	for _, kind := range []batchv1.JobConditionType{
		batchv1.JobComplete, batchv1.JobFailed, batchv1.JobSuspended, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet,
	} {
		if kind == batchv1.JobSuspended && job.DeletionTimestamp != nil {
			return "Terminating"
		}
		if slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == kind && c.Status == corev1.ConditionTrue }) {
			return string(kind)
		}
	}
	return "Running"
}
