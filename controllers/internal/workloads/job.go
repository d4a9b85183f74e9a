package workloads

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/ptr"
)

// Upstream:
//   - pkg/controller/job/job_controller.go: syncJob, manageJob, syncOrphanPod
//   - pkg/controller/job/backoff_utils.go: getRemainingTimeForFailuresCount
//   - pkg/controller/ttlafterfinished/ttlafterfinished_controller.go: processJob
//
// Differs on purpose: there are no failure or success policies, and no limits for each index. A sync follows a pod's
// change at once, and not after a second.

const (
	firstJobBackoff   = 10 * time.Second
	longestJobBackoff = 10 * time.Minute
)

// jobController runs pods until enough have succeeded. It does not delete a finished pod, which so goes on holding its
// claims.
type jobController struct {
	*shared
	recorder  record.EventRecorder
	loop      *loop
	ownership ownership[*v1.Pod]
	expected  *expectations
}

func addJobController(c *shared) {
	j := &jobController{shared: c, recorder: c.process.Recorder("job-controller"), ownership: ownership[*v1.Pod]{c.jobs, c.pods}}
	j.loop = c.newLoop(j.sync)
	j.expected = c.newExpectations(j.loop)
	c.jobs.onEach(j.loop.add)
	j.ownership.enqueueOwners(j.loop, func(job metav1.Object) *metav1.LabelSelector { return job.(*batchv1.Job).Spec.Selector })

	orphans := c.newLoop(j.syncOrphan)
	c.pods.onEach(func(pod metav1.Object) {
		if isTracked(pod) {
			orphans.add(pod)
		}
	})
	c.jobs.onEach(func(job metav1.Object) {
		for _, pod := range c.pods.indexed(byOwner, string(job.GetUID())) {
			orphans.add(pod)
		}
	})
}

// syncOrphan lets go of a pod that no running Job will count.
func (j *jobController) syncOrphan(_ context.Context, key string) error {
	pod := j.pods.cached(key)
	if pod == nil || !isTracked(pod) {
		return nil
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		job, ok := j.jobs.cached(pod.GetNamespace() + "/" + owner.Name).(*batchv1.Job)
		if owner.Kind != j.jobs.Kind || ok && job.UID == owner.UID && jobEnd(job) == nil {
			return nil
		}
	}
	return j.stopTracking(pod)
}

func (j *jobController) sync(ctx context.Context, key string) error {
	job, ok := j.jobs.cached(key).(*batchv1.Job)
	if !ok {
		j.expected.forget(key)
		return nil
	}
	if j.isStale(job) || ptr.Deref(job.Spec.ManagedBy, batchv1.JobControllerName) != batchv1.JobControllerName {
		return nil
	}
	if end := jobEnd(job); end != nil {
		return j.expire(job, end.LastTransitionTime.Time)
	}
	if current, err := j.expected.areMet(job); !current {
		return err
	}
	pods, err := j.ownership.claimDependents(job, job.Spec.Selector, nil)
	if err != nil {
		return err
	}
	run := newJobRun(job, pods)
	if deadline := run.deadline(); time.Now().Before(deadline) {
		j.loop.after(key, time.Until(deadline))
	}
	run.judge()
	managed := j.managePods(ctx, run)
	return errors.Join(managed, j.saveStatus(ctx, run))
}

// expire deletes a finished Job, and with it its pods, once its time to live is over.
func (j *jobController) expire(job *batchv1.Job, ended time.Time) error {
	if job.Spec.TTLSecondsAfterFinished == nil || job.DeletionTimestamp != nil {
		return nil
	}
	if left := time.Until(ended.Add(time.Duration(*job.Spec.TTLSecondsAfterFinished) * time.Second)); left > 0 {
		j.loop.after(keyOf(job), left)
		return nil
	}
	options := withUIDPrecondition(job)
	options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	return ignoreNotFound(j.jobs.delete(job, options))
}

func (j *jobController) managePods(ctx context.Context, run *jobRun) error {
	job := run.job
	missing := run.wanted() - len(run.active)
	switch {
	case job.DeletionTimestamp != nil:
		return nil
	case missing < 0:
		slices.SortStableFunc(run.active, deletionOrder)
		surplus := run.active[:-missing]
		// A pod that the controller itself deletes is no failure, unless the Job has failed.
		for _, pod := range surplus {
			if run.outcome != nil {
				break
			}
			if err := j.stopTracking(pod); err != nil {
				return err
			}
		}
		return j.deletePods(ctx, j.expected.expect(job), j.recorder, job, surplus)
	case missing == 0:
		return nil
	}
	if left := time.Until(run.retryAt()); left > 0 {
		j.loop.after(keyOf(job), left)
		return nil
	}
	var pods []*v1.Pod
	for index := 0; len(pods) < missing-run.awaitedTerminations(); index++ {
		if !run.isIndexed() {
			pods = append(pods, j.newJobPod(job))
		} else if index == int(*job.Spec.Completions) {
			break
		} else if !run.hasIndex(index) {
			pods = append(pods, withIndex(j.newJobPod(job), job, index))
		}
	}
	_, err := j.createPods(ctx, j.expected.expect(job), j.recorder, job, pods)
	return err
}

func (j *jobController) newJobPod(job *batchv1.Job) *v1.Pod {
	pod := j.jobs.newPod(job, &job.Spec.Template)
	pod.Finalizers = append(pod.Finalizers, batchv1.JobTrackingFinalizer)
	return pod
}

func withIndex(pod *v1.Pod, job *batchv1.Job, index int) *v1.Pod {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, strconv.Itoa(index))
	metav1.SetMetaDataLabel(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, strconv.Itoa(index))
	pod.Spec.Hostname = cmp.Or(pod.Spec.Hostname, fmt.Sprintf("%s-%d", job.Name, index))
	pod.GenerateName = fmt.Sprintf("%s-%d-", job.Name, index)
	return pod
}
