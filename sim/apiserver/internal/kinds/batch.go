package kinds

import (
	"cmp"
	"math"
	"strings"

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// These rules follow k8s.io/kubernetes/pkg/apis/batch/v1/defaults.go, k8s.io/kubernetes/pkg/registry/batch/job/strategy.go
// and k8s.io/kubernetes/pkg/apis/batch/validation/validation.go. They have only the checks that the controllers rely on.

var jobRules = rules[*batchv1.Job]{
	Traits: Traits{countsGenerations: true, OrphanByDefault: true, recheck: []check{metadataChange, wholeObject}},
	defaults: func(job *batchv1.Job) {
		spec := &job.Spec
		if spec.Parallelism == nil {
			fill(&spec.Completions, 1)
		}
		fill(&spec.Parallelism, 1)
		if spec.BackoffLimitPerIndex != nil {
			fill(&spec.BackoffLimit, math.MaxInt32)
		}
		fill(&spec.BackoffLimit, 6)
		fill(&spec.CompletionMode, batchv1.NonIndexedCompletion)
		fill(&spec.Suspend, false)
		fill(&spec.ManualSelector, false)
		if spec.PodFailurePolicy != nil {
			fill(&spec.PodReplacementPolicy, batchv1.Failed)
		}
		fill(&spec.PodReplacementPolicy, batchv1.TerminatingOrFailed)
		defaultPodSpec(&spec.Template.Spec)
	},
	prepareCreate: func(_ Cluster, job *batchv1.Job) {
		if !*job.Spec.ManualSelector {
			generateSelector(job)
		}
	},
	validate: func(job *batchv1.Job) field.ErrorList {
		return append(validateJobSpec(specPath, &job.Spec), validateWorkload("job", 0, job.Spec.Selector, &job.Spec.Template)...)
	},
	validateUpdate: func(_ Cluster, job, old *batchv1.Job) field.ErrorList {
		var p problems
		p.immutable(specPath.Child("selector"), job.Spec.Selector, old.Spec.Selector)
		p.immutable(specPath.Child("completionMode"), job.Spec.CompletionMode, old.Spec.CompletionMode)
		// A Job that has never started may still be given other nodes.
		if !*old.Spec.Suspend && !same(job.Spec.Template, old.Spec.Template) {
			p.invalid(specPath.Child("template"), field.OmitValueType{}, "field is immutable")
		}
		return p.list
	},
}

// generateSelector ties a Job to its pods by its UID.
func generateSelector(job *batchv1.Job) {
	template := &job.Spec.Template.ObjectMeta
	for key, value := range map[string]string{
		batchv1.JobNameLabel: job.Name, "job-name": job.Name, batchv1.ControllerUidLabel: string(job.UID), "controller-uid": string(job.UID),
	} {
		if !metav1.HasLabel(*template, key) {
			metav1.SetMetaDataLabel(template, key, value)
		}
	}
	job.Spec.Selector = metav1.AddLabelToSelector(cmp.Or(job.Spec.Selector, &metav1.LabelSelector{}), batchv1.ControllerUidLabel, string(job.UID))
}

func validateJobSpec(path *field.Path, spec *batchv1.JobSpec) field.ErrorList {
	var p problems
	p.notNegative(path.Child("parallelism"), int64(ptr.Deref(spec.Parallelism, 0)))
	p.notNegative(path.Child("completions"), int64(ptr.Deref(spec.Completions, 0)))
	p.notNegative(path.Child("backoffLimit"), int64(ptr.Deref(spec.BackoffLimit, 0)))
	if ptr.Deref(spec.CompletionMode, "") == batchv1.IndexedCompletion && spec.Completions == nil {
		p.required(path.Child("completions"), "when completion mode is Indexed")
	}
	p.podTemplate(path.Child("template"), &spec.Template)
	if spec.Template.Spec.RestartPolicy == corev1.RestartPolicyAlways {
		p.required(path.Child("template", "spec", "restartPolicy"), `valid values: "OnFailure", "Never"`)
	}
	return p.list
}

var cronJobRules = rules[*batchv1.CronJob]{
	Traits: Traits{countsGenerations: true, recheck: []check{metadataChange, wholeObject}},
	defaults: func(cronJob *batchv1.CronJob) {
		spec := &cronJob.Spec
		fillZero(&spec.ConcurrencyPolicy, batchv1.AllowConcurrent)
		fill(&spec.Suspend, false)
		fill(&spec.SuccessfulJobsHistoryLimit, 3)
		fill(&spec.FailedJobsHistoryLimit, 1)
		defaultPodSpec(&spec.JobTemplate.Spec.Template.Spec)
	},
	validate: func(cronJob *batchv1.CronJob) field.ErrorList {
		var p problems
		spec, path := &cronJob.Spec, specPath.Child("schedule")
		if strings.Contains(spec.Schedule, "TZ") {
			p.invalid(path, spec.Schedule, "cannot use TZ or CRON_TZ in schedule, use timeZone field instead")
		} else if _, err := cron.ParseStandard(spec.Schedule); p.present(path, spec.Schedule) && err != nil {
			p.invalid(path, spec.Schedule, err.Error())
		}
		oneOf(&p, specPath.Child("concurrencyPolicy"), spec.ConcurrencyPolicy, batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent)
		p.notNegative(specPath.Child("successfulJobsHistoryLimit"), int64(*spec.SuccessfulJobsHistoryLimit))
		p.notNegative(specPath.Child("failedJobsHistoryLimit"), int64(*spec.FailedJobsHistoryLimit))
		return append(p.list, validateJobSpec(specPath.Child("jobTemplate", "spec"), &spec.JobTemplate.Spec)...)
	},
}
