package workloads

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// Upstream:
//   - pkg/controller/job/job_controller.go: trackJobStatusAndRemoveFinalizers, flushUncountedAndRemoveFinalizers,
//     enactJobFinished, isPodFailed
//   - pkg/controller/job/indexed_job_utils.go: calculateSucceededIndexes
//
// Differs on purpose: each of the three steps that count a pod is made in a sync of its own.

// jobRun is what one sync knows of a Job.
//
// A pod that has ended must be counted exactly once, even if it is deleted. So it is first listed as uncounted in the
// status, then loses its finalizer, and is then moved from that list to the count.
type jobRun struct {
	job          *batchv1.Job
	status       *batchv1.JobStatus
	pods, active []*v1.Pod
	// listed are the pods that the stored status already has as uncounted.
	listed    []*v1.Pod
	completed sets.Set[int]
	// outcome is the condition with which the Job will end once its pods have.
	outcome *batchv1.JobCondition
}

func isTracked(pod metav1.Object) bool {
	return slices.Contains(pod.GetFinalizers(), batchv1.JobTrackingFinalizer)
}

func (j *jobController) stopTracking(pod metav1.Object) error {
	patch := fmt.Appendf(nil, `{"metadata":{"$deleteFromPrimitiveList/finalizers":[%q]}}`, batchv1.JobTrackingFinalizer)
	_, err := j.client.CoreV1().Pods(pod.GetNamespace()).Patch(j.process.Context(), pod.GetName(), types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	return ignoreNotFound(err)
}

// jobCondition is the first condition that holds and has one of the types, or nil.
func jobCondition(status *batchv1.JobStatus, kinds ...batchv1.JobConditionType) *batchv1.JobCondition {
	for i, condition := range status.Conditions {
		if condition.Status == v1.ConditionTrue && slices.Contains(kinds, condition.Type) {
			return &status.Conditions[i]
		}
	}
	return nil
}

// jobEnd is nil until a Job has finished.
func jobEnd(job *batchv1.Job) *batchv1.JobCondition {
	return jobCondition(&job.Status, batchv1.JobComplete, batchv1.JobFailed)
}

func newJobRun(job *batchv1.Job, pods []*v1.Pod) *jobRun {
	r := &jobRun{job: job, status: job.Status.DeepCopy(), pods: pods, completed: parseIndexes(job.Status.CompletedIndexes)}
	before := ptr.Deref(job.Status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	var uncounted batchv1.UncountedTerminatedPods
	var readyPods, terminating int32
	for _, pod := range pods {
		switch {
		case !inactive(pod):
			r.active, readyPods = append(r.active, pod), readyPods+oneIf(ready(pod))
			continue
		case !finished(pod):
			terminating++
		}
		switch wasSuccess, wasFailure := slices.Contains(before.Succeeded, pod.UID), slices.Contains(before.Failed, pod.UID); {
		case !isTracked(pod):
		case wasFailure:
			uncounted.Failed, r.listed = append(uncounted.Failed, pod.UID), append(r.listed, pod)
		case wasSuccess:
			uncounted.Succeeded, r.listed = append(uncounted.Succeeded, pod.UID), append(r.listed, pod)
		case pod.Status.Phase == v1.PodSucceeded:
			uncounted.Succeeded = append(uncounted.Succeeded, pod.UID)
			if r.isIndexed() {
				r.completed.Insert(indexOf(pod))
			}
		case finished(pod) || !r.awaitsTermination():
			uncounted.Failed = append(uncounted.Failed, pod.UID)
		}
	}
	r.status.Succeeded += int32(sets.New(before.Succeeded...).Delete(uncounted.Succeeded...).Len())
	r.status.Failed += int32(sets.New(before.Failed...).Delete(uncounted.Failed...).Len())
	r.status.UncountedTerminatedPods, r.status.CompletedIndexes = &uncounted, formatIndexes(r.completed)
	r.status.Active, r.status.Ready, r.status.Terminating = int32(len(r.active)), &readyPods, &terminating
	r.noteSuspension()
	return r
}

// noteSuspension starts the Job's clock again when it is resumed.
func (r *jobRun) noteSuspension() {
	switch suspended := jobCondition(r.status, batchv1.JobSuspended); {
	case *r.job.Spec.Suspend && suspended == nil:
		r.status.Conditions = slices.DeleteFunc(r.status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobSuspended })
		r.status.Conditions = append(r.status.Conditions, newJobCondition(batchv1.JobSuspended, "JobSuspended", "Job suspended"))
		r.status.StartTime = nil
	case !*r.job.Spec.Suspend && suspended != nil:
		*suspended = newJobCondition(batchv1.JobSuspended, "JobResumed", "Job resumed")
		suspended.Status = v1.ConditionFalse
	}
	if !*r.job.Spec.Suspend && r.status.StartTime == nil {
		r.status.StartTime = new(metav1.Now().Rfc3339Copy())
	}
}

func (r *jobRun) isIndexed() bool { return *r.job.Spec.CompletionMode == batchv1.IndexedCompletion }

// awaitsTermination reports whether a deleted pod is replaced only once it has ended.
func (r *jobRun) awaitsTermination() bool { return *r.job.Spec.PodReplacementPolicy == batchv1.Failed }

func (r *jobRun) awaitedTerminations() int {
	return int(oneIf(r.awaitsTermination()) * *r.status.Terminating)
}

func (r *jobRun) succeeded() int {
	if r.isIndexed() {
		return r.completed.Len()
	}
	return int(r.status.Succeeded) + len(r.status.UncountedTerminatedPods.Succeeded)
}

func (r *jobRun) failed() int {
	return int(r.status.Failed) + len(r.status.UncountedTerminatedPods.Failed)
}

// deadline is zero if there is none.
func (r *jobRun) deadline() time.Time {
	if r.job.Spec.ActiveDeadlineSeconds == nil || r.status.StartTime == nil {
		return time.Time{}
	}
	return r.status.StartTime.Add(time.Duration(*r.job.Spec.ActiveDeadlineSeconds) * time.Second)
}

// judge decides whether the Job has met or missed its goal.
func (r *jobRun) judge() {
	decide := func(kind batchv1.JobConditionType, reason, message string) {
		r.status.Conditions = append(r.status.Conditions, newJobCondition(kind, reason, message))
	}
	switch deadline := r.deadline(); {
	case jobCondition(r.status, batchv1.JobSuccessCriteriaMet, batchv1.JobFailureTarget) != nil:
	case r.failed() > int(*r.job.Spec.BackoffLimit):
		decide(batchv1.JobFailureTarget, batchv1.JobReasonBackoffLimitExceeded, "Job has reached the specified backoff limit")
	case !deadline.IsZero() && !time.Now().Before(deadline):
		decide(batchv1.JobFailureTarget, batchv1.JobReasonDeadlineExceeded, "Job was active longer than specified deadline")
	case len(r.active) == 0 && r.succeeded() >= int(ptr.Deref(r.job.Spec.Completions, 1)):
		decide(batchv1.JobSuccessCriteriaMet, batchv1.JobReasonCompletionsReached, "Reached expected number of succeeded pods")
	}
	r.outcome = jobCondition(r.status, batchv1.JobSuccessCriteriaMet, batchv1.JobFailureTarget)
}

func newJobCondition(kind batchv1.JobConditionType, reason, message string) batchv1.JobCondition {
	now := metav1.Now().Rfc3339Copy()
	return batchv1.JobCondition{Type: kind, Status: v1.ConditionTrue, Reason: reason, Message: message, LastProbeTime: now, LastTransitionTime: now}
}

// wanted is the number of pods that should be active.
func (r *jobRun) wanted() int {
	switch spec := &r.job.Spec; {
	case r.outcome != nil || *spec.Suspend:
		return 0
	case spec.Completions != nil:
		return max(min(int(*spec.Parallelism), int(*spec.Completions)-r.succeeded()), 0)
	case r.succeeded() > 0:
		// Without a number of completions, the first success means that no work is left to start.
		return len(r.active)
	default:
		return int(*spec.Parallelism)
	}
}

// retryAt is the end of the back-off for the pods that have failed since the latest success.
func (r *jobRun) retryAt() (at time.Time) {
	var success time.Time
	for _, pod := range r.pods {
		if ended := endOf(pod); pod.Status.Phase == v1.PodSucceeded && ended.After(success) {
			success = ended
		}
	}
	var delay time.Duration
	for _, pod := range r.pods {
		if ended := endOf(pod); pod.Status.Phase == v1.PodFailed && !ended.Before(success) {
			delay = min(max(2*delay, firstJobBackoff), longestJobBackoff)
			if ended.After(at) {
				at = ended
			}
		}
	}
	return at.Add(delay)
}

func endOf(pod *v1.Pod) time.Time {
	for _, container := range pod.Status.ContainerStatuses {
		if exit := container.State.Terminated; exit != nil && !exit.FinishedAt.IsZero() {
			return exit.FinishedAt.Time
		}
	}
	return pod.CreationTimestamp.Time
}

func (r *jobRun) hasIndex(index int) bool {
	return r.completed.Has(index) || slices.ContainsFunc(r.pods, func(pod *v1.Pod) bool {
		return indexOf(pod) == index && (!inactive(pod) || !finished(pod) && r.awaitsTermination())
	})
}

func indexOf(pod *v1.Pod) int {
	index, _ := strconv.Atoi(pod.Annotations[batchv1.JobCompletionIndexAnnotation]) // The controller wrote it.
	return index
}

// parseIndexes reads a list such as "0,2-4".
func parseIndexes(text string) sets.Set[int] {
	indexes := sets.New[int]()
	for span := range strings.SplitSeq(text, ",") {
		var first, last int
		read, _ := fmt.Sscanf(span, "%d-%d", &first, &last) // A single index has no second number.
		for index := first; read > 0 && index <= max(first, last); index++ {
			indexes.Insert(index)
		}
	}
	return indexes
}

func formatIndexes(indexes sets.Set[int]) string {
	var spans []string
	for _, first := range sets.List(indexes) {
		if indexes.Has(first - 1) {
			continue
		}
		last := first
		for indexes.Has(last + 1) {
			last++
		}
		switch last - first {
		case 0:
			spans = append(spans, strconv.Itoa(first))
		case 1:
			spans = append(spans, fmt.Sprintf("%d,%d", first, last))
		default:
			spans = append(spans, fmt.Sprintf("%d-%d", first, last))
		}
	}
	return strings.Join(spans, ",")
}

func (j *jobController) saveStatus(ctx context.Context, r *jobRun) error {
	for _, pod := range r.listed {
		if err := j.stopTracking(pod); err != nil {
			return err
		}
	}
	ends := r.outcome != nil && !slices.ContainsFunc(r.pods, func(pod *v1.Pod) bool { return isTracked(pod) || !finished(pod) })
	succeeds := ends && r.outcome.Type == batchv1.JobSuccessCriteriaMet
	if succeeds {
		r.status.Conditions = append(r.status.Conditions, newJobCondition(batchv1.JobComplete, r.outcome.Reason, r.outcome.Message))
		r.status.CompletionTime = new(metav1.Now().Rfc3339Copy())
	} else if ends {
		r.status.Conditions = append(r.status.Conditions, newJobCondition(batchv1.JobFailed, r.outcome.Reason, r.outcome.Message))
	}
	if equality.Semantic.DeepEqual(*r.status, r.job.Status) {
		return nil
	}
	job := r.job.DeepCopy()
	job.Status = *r.status
	saved, err := j.client.BatchV1().Jobs(job.Namespace).UpdateStatus(ctx, job, metav1.UpdateOptions{})
	if err == nil && succeeds {
		j.recorder.Event(job, v1.EventTypeNormal, "Completed", "Job completed")
	} else if err == nil && ends {
		j.recorder.Event(job, v1.EventTypeWarning, r.outcome.Reason, r.outcome.Message)
	}
	return j.recordWrite(job, saved, err)
}
