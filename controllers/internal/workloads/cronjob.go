package workloads

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
)

// Upstream:
//   - pkg/controller/cronjob/cronjob_controllerv2.go: syncCronJob, cleanupFinishedJobs, getJobName
//   - pkg/controller/cronjob/utils.go: mostRecentScheduleTime, getJobFromTemplate2
//
// Differs on purpose: Settle does not wait for the next time in a schedule, since there always is one. Every schedule is
// in UTC, because the zones that a machine knows differ.

type cronJobController struct {
	*shared
	recorder record.EventRecorder
	loop     *loop
	// alarms holds the time at which each CronJob will next be synced.
	alarms map[string]time.Time
}

func addCronJobController(c *shared) {
	r := &cronJobController{shared: c, recorder: c.process.Recorder("cronjob-controller"), alarms: map[string]time.Time{}}
	r.loop = c.newLoop(r.sync)
	c.cronJobs.onEach(r.loop.add)
	ownership[*batchv1.Job]{c.cronJobs, c.jobs}.enqueueOwners(r.loop, func(metav1.Object) *metav1.LabelSelector { return nil })
}

func (r *cronJobController) sync(ctx context.Context, key string) error {
	cronJob, ok := r.cronJobs.cached(key).(*batchv1.CronJob)
	if !ok || r.isStale(cronJob) {
		return nil
	}
	status := cronJob.Status.DeepCopy()
	status.Active = nil
	var active, succeeded, failed []*batchv1.Job
	for _, object := range r.jobs.indexed(byOwner, string(cronJob.UID)) {
		switch job := object.(*batchv1.Job); {
		case jobEnd(job) == nil:
			active = append(active, job)
			status.Active = append(status.Active, v1.ObjectReference{APIVersion: "batch/v1", Kind: "Job", Namespace: job.Namespace, Name: job.Name, UID: job.UID})
		case jobEnd(job).Type == batchv1.JobFailed:
			failed = append(failed, job)
		default:
			succeeded = append(succeeded, job)
			if status.LastSuccessfulTime == nil || status.LastSuccessfulTime.Before(job.Status.CompletionTime) {
				status.LastSuccessfulTime = job.Status.CompletionTime
			}
		}
	}
	tooOld := append(oldest(succeeded, *cronJob.Spec.SuccessfulJobsHistoryLimit), oldest(failed, *cronJob.Spec.FailedJobsHistoryLimit)...)
	if err := r.deleteJobs(cronJob, tooOld); err != nil {
		return err
	}
	if due := r.dueTime(cronJob); !due.IsZero() && (len(active) == 0 || cronJob.Spec.ConcurrencyPolicy != batchv1.ForbidConcurrent) {
		if err := r.startJob(ctx, cronJob, due, active); err != nil {
			return err
		}
		status.LastScheduleTime = &metav1.Time{Time: due}
	}
	if equality.Semantic.DeepEqual(*status, cronJob.Status) {
		return nil
	}
	cronJob = cronJob.DeepCopy()
	cronJob.Status = *status
	saved, err := r.client.BatchV1().CronJobs(cronJob.Namespace).UpdateStatus(ctx, cronJob, metav1.UpdateOptions{})
	return r.recordWrite(cronJob, saved, err)
}

// oldest gives the Jobs beyond the newest few.
func oldest(jobs []*batchv1.Job, kept int32) []*batchv1.Job {
	slices.SortStableFunc(jobs, func(a, b *batchv1.Job) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return jobs[:max(len(jobs)-int(kept), 0)]
}

// dueTime is the latest time in the schedule that has come and has no Job yet, or zero. It also sets the next alarm.
func (r *cronJobController) dueTime(cronJob *batchv1.CronJob) (due time.Time) {
	schedule, err := cron.ParseStandard(cronJob.Spec.Schedule)
	if err != nil || *cronJob.Spec.Suspend || cronJob.DeletionTimestamp != nil {
		return due
	}
	now, since := time.Now(), cronJob.CreationTimestamp.Time
	if last := cronJob.Status.LastScheduleTime; last != nil {
		since = last.Time
	}
	next := schedule.Next(since.UTC())
	for ; !next.IsZero() && !next.After(now); next = schedule.Next(next) {
		due = next
	}
	if key := keyOf(cronJob); !next.IsZero() && !r.alarms[key].Equal(next) {
		r.alarms[key] = next
		r.process.Go(func() {
			select {
			case <-r.process.Context().Done():
			case <-time.After(time.Until(next)):
				r.loop.queue.Add(key)
			}
		})
	}
	if deadline := cronJob.Spec.StartingDeadlineSeconds; deadline != nil && now.Sub(due) > time.Duration(*deadline)*time.Second {
		return time.Time{}
	}
	return due
}

// startJob names the Job after its time, so that a repeat is refused.
func (r *cronJobController) startJob(ctx context.Context, cronJob *batchv1.CronJob, due time.Time, active []*batchv1.Job) error {
	template := cronJob.Spec.JobTemplate.DeepCopy()
	job := &batchv1.Job{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: fmt.Sprintf("%s-%d", cronJob.Name, due.Unix()/60), Labels: template.Labels, Annotations: template.Annotations,
		OwnerReferences: r.cronJobs.controlledBy(cronJob),
	}}
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, batchv1.CronJobScheduledTimestampAnnotation, due.Format(time.RFC3339))
	if cronJob.Spec.ConcurrencyPolicy == batchv1.ReplaceConcurrent {
		if err := r.deleteJobs(cronJob, slices.DeleteFunc(active, func(other *batchv1.Job) bool { return other.Name == job.Name })); err != nil {
			return err
		}
	}
	switch _, err := r.client.BatchV1().Jobs(cronJob.Namespace).Create(ctx, job, metav1.CreateOptions{}); {
	case apierrors.IsAlreadyExists(err):
	case err != nil:
		r.recorder.Eventf(cronJob, v1.EventTypeWarning, "FailedCreate", "Error creating job: %v", err)
		return err
	default:
		r.recorder.Eventf(cronJob, v1.EventTypeNormal, "SuccessfulCreate", "Created job %v", job.Name)
	}
	return nil
}

func (r *cronJobController) deleteJobs(cronJob *batchv1.CronJob, jobs []*batchv1.Job) error {
	for _, job := range jobs {
		options := withUIDPrecondition(job)
		options.PropagationPolicy = new(metav1.DeletePropagationBackground)
		if err := r.jobs.delete(job, options); err == nil {
			r.recorder.Eventf(cronJob, v1.EventTypeNormal, "SuccessfulDelete", "Deleted job %v", job.Name)
		} else if !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
