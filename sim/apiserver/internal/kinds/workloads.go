package kinds

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// These rules follow k8s.io/kubernetes/pkg/apis/apps/v1/defaults.go and
// k8s.io/kubernetes/pkg/apis/apps/validation/validation.go. They have only the checks that the workload controllers
// rely on, and those of the templates for pods and claims.

var statefulSetRules = rules[*appsv1.StatefulSet]{
	Traits: Traits{countsGenerations: true, name: apivalidation.NameIsDNSLabel, recheck: []check{metadataChange, wholeObject}},
	defaults: func(set *appsv1.StatefulSet) {
		spec := &set.Spec
		fill(&spec.Replicas, 1)
		fill(&spec.RevisionHistoryLimit, 10)
		fillZero(&spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
		strategy := &spec.UpdateStrategy
		if strategy.Type == "" {
			strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
			fill(&strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
		}
		if strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && strategy.RollingUpdate != nil {
			fill(&strategy.RollingUpdate.Partition, 0)
		}
		fill(&spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
		fillZero(&spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
		fillZero(&spec.PersistentVolumeClaimRetentionPolicy.WhenScaled, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
		defaultPodSpec(&spec.Template.Spec)
		for i := range spec.VolumeClaimTemplates {
			template := &spec.VolumeClaimTemplates[i]
			template.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}
			defaultClaim(template)
		}
	},
	validate: func(set *appsv1.StatefulSet) field.ErrorList {
		var p problems
		path, policy := specPath.Child("persistentVolumeClaimRetentionPolicy"), set.Spec.PersistentVolumeClaimRetentionPolicy
		supported := []appsv1.PersistentVolumeClaimRetentionPolicyType{
			appsv1.RetainPersistentVolumeClaimRetentionPolicyType, appsv1.DeletePersistentVolumeClaimRetentionPolicyType,
		}
		oneOf(&p, path.Child("whenDeleted"), policy.WhenDeleted, supported...)
		oneOf(&p, path.Child("whenScaled"), policy.WhenScaled, supported...)
		return append(p.list, validateWorkload("statefulset", *set.Spec.Replicas, set.Spec.Selector, &set.Spec.Template)...)
	},
	validateCreate: func(set *appsv1.StatefulSet) field.ErrorList {
		var p problems
		for i := range set.Spec.VolumeClaimTemplates {
			p.claimSpec(specPath.Child("volumeClaimTemplates").Index(i).Child("spec"), &set.Spec.VolumeClaimTemplates[i].Spec)
		}
		return append(p.list, validateStatefulPods(set)...)
	},
	validateUpdate: func(_ Cluster, set, old *appsv1.StatefulSet) field.ErrorList {
		var p problems
		// Earlier releases stored templates without checking them.
		if len(validateStatefulPods(old)) == 0 {
			p.add(validateStatefulPods(set)...)
		}
		if spec, was := &set.Spec, &old.Spec; !same(spec.Selector, was.Selector) ||
			!same(spec.VolumeClaimTemplates, was.VolumeClaimTemplates) ||
			spec.ServiceName != was.ServiceName || spec.PodManagementPolicy != was.PodManagementPolicy {
			p.forbidden(specPath, "updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy', "+
				"'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden")
		}
		return p.list
	},
}

// validateStatefulPods checks the template with the volumes that the controller adds to it.
func validateStatefulPods(set *appsv1.StatefulSet) field.ErrorList {
	var volumes []corev1.Volume
	claimed := map[string]bool{}
	for _, claim := range set.Spec.VolumeClaimTemplates {
		if !claimed[claim.Name] {
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
			volumes, claimed[claim.Name] = append(volumes, corev1.Volume{Name: claim.Name, VolumeSource: source}), true
		}
	}
	template := set.Spec.Template
	for _, volume := range template.Spec.Volumes {
		if !claimed[volume.Name] {
			volumes = append(volumes, volume)
		}
	}
	template.Spec.Volumes = volumes
	return validateLongRunningPods("StatefulSet", &template)
}

// validateLongRunningPods checks the template of a workload whose pods are not meant to end.
func validateLongRunningPods(kind string, template *corev1.PodTemplateSpec) field.ErrorList {
	var p problems
	path := specPath.Child("template")
	p.podTemplate(path, template)
	oneOf(&p, path.Child("spec", "restartPolicy"), template.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	if template.Spec.ActiveDeadlineSeconds != nil {
		p.forbidden(path.Child("spec", "activeDeadlineSeconds"), "activeDeadlineSeconds in "+kind+" is not Supported")
	}
	return p.list
}

var deploymentRules = rules[*appsv1.Deployment]{
	Traits: Traits{countsGenerations: true, recheck: []check{metadataChange, wholeObject}},
	defaults: func(deployment *appsv1.Deployment) {
		spec := &deployment.Spec
		fill(&spec.Replicas, 1)
		fill(&spec.RevisionHistoryLimit, 10)
		fill(&spec.ProgressDeadlineSeconds, 600)
		fillZero(&spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
		if spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
			fill(&spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
			fill(&spec.Strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
			fill(&spec.Strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
		}
		defaultPodSpec(&spec.Template.Spec)
	},
	validate: func(deployment *appsv1.Deployment) field.ErrorList {
		return append(validateWorkload("deployment", *deployment.Spec.Replicas, deployment.Spec.Selector, &deployment.Spec.Template),
			validateLongRunningPods("ReplicaSet", &deployment.Spec.Template)...)
	},
	// A Deployment passes its annotations on to its ReplicaSets, so a change to them raises its generation.
	prepareUpdate: func(_ Cluster, deployment, old *appsv1.Deployment) {
		if !same(deployment.Annotations, old.Annotations) {
			deployment.Generation = old.Generation + 1
		}
	},
	validateUpdate: func(_ Cluster, deployment, old *appsv1.Deployment) field.ErrorList {
		return apivalidation.ValidateImmutableField(deployment.Spec.Selector, old.Spec.Selector, specPath.Child("selector"))
	},
}

var replicaSetRules = rules[*appsv1.ReplicaSet]{
	Traits: Traits{countsGenerations: true, recheck: []check{metadataChange, wholeObject}},
	defaults: func(set *appsv1.ReplicaSet) {
		fill(&set.Spec.Replicas, 1)
		defaultPodSpec(&set.Spec.Template.Spec)
	},
	validate: func(set *appsv1.ReplicaSet) field.ErrorList {
		return append(validateWorkload("deployment", *set.Spec.Replicas, set.Spec.Selector, &set.Spec.Template),
			validateLongRunningPods("ReplicaSet", &set.Spec.Template)...)
	},
	validateUpdate: func(_ Cluster, set, old *appsv1.ReplicaSet) field.ErrorList {
		return apivalidation.ValidateImmutableField(set.Spec.Selector, old.Spec.Selector, specPath.Child("selector"))
	},
}

var daemonSetRules = rules[*appsv1.DaemonSet]{
	Traits: Traits{countsGenerations: true, recheck: []check{metadataChange, wholeObject}},
	defaults: func(set *appsv1.DaemonSet) {
		strategy := &set.Spec.UpdateStrategy
		fill(&set.Spec.RevisionHistoryLimit, 10)
		fillZero(&strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
		if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
			fill(&strategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
			fill(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
			fill(&strategy.RollingUpdate.MaxSurge, intstr.FromInt32(0))
		}
		defaultPodSpec(&set.Spec.Template.Spec)
	},
	validate: func(set *appsv1.DaemonSet) field.ErrorList {
		return append(validateWorkload("daemonset", 0, set.Spec.Selector, &set.Spec.Template),
			validateLongRunningPods("DaemonSet", &set.Spec.Template)...)
	},
	validateUpdate: func(_ Cluster, set, old *appsv1.DaemonSet) field.ErrorList {
		return apivalidation.ValidateImmutableField(set.Spec.Selector, old.Spec.Selector, specPath.Child("selector"))
	},
}

func validateWorkload(noun string, replicas int32, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) field.ErrorList {
	var p problems
	p.notNegative(specPath.Child("replicas"), int64(replicas))
	path := specPath.Child("selector")
	p.labelSelector(path, selector)
	if selector == nil {
		p.required(path, "")
	} else if len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		p.invalid(path, selector, "empty selector is invalid for "+noun)
	}
	if parsed, err := metav1.LabelSelectorAsSelector(selector); err == nil && !parsed.Matches(labels.Set(template.Labels)) {
		p.invalid(specPath.Child("template", "metadata", "labels"), template.Labels, "`selector` does not match template `labels`")
	}
	return p.list
}
