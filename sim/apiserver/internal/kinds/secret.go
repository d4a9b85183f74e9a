package kinds

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// These rules follow k8s.io/kubernetes/pkg/registry/core/secret/strategy.go and
// k8s.io/kubernetes/pkg/apis/core/validation/validation.go.

var secretRules = rules[*corev1.Secret]{
	Traits: Traits{recheck: []check{metadataChange, wholeObject}},
	defaults: func(secret *corev1.Secret) {
		fillZero(&secret.Type, corev1.SecretTypeOpaque)
		if secret.Data == nil && len(secret.StringData) > 0 {
			secret.Data = map[string][]byte{}
		}
		for key, value := range secret.StringData {
			secret.Data[key] = []byte(value)
		}
		secret.StringData = nil
	},
	validate: func(secret *corev1.Secret) field.ErrorList {
		var p problems
		data, size := field.NewPath("data"), 0
		for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
			p.invalid(data.Key(key), key, validation.IsConfigMapKey(key)...)
			size += len(secret.Data[key])
		}
		if size > corev1.MaxSecretSize {
			p.add(field.TooLong(data, "", corev1.MaxSecretSize))
		}
		for _, key := range requiredSecretKeys[secret.Type] {
			if _, ok := secret.Data[key]; !ok {
				p.required(data.Key(key), "")
			}
		}
		return p.list
	},
	validateUpdate: func(_ Cluster, secret, old *corev1.Secret) field.ErrorList {
		const frozen = "field is immutable when `immutable` is set"
		var p problems
		p.immutable(field.NewPath("type"), secret.Type, old.Type)
		if ptr.Deref(old.Immutable, false) {
			if !ptr.Deref(secret.Immutable, false) {
				p.forbidden(field.NewPath("immutable"), frozen)
			}
			if !same(secret.Data, old.Data) {
				p.forbidden(field.NewPath("data"), frozen)
			}
		}
		return p.list
	},
	fields: func(secret *corev1.Secret) fields.Set { return fields.Set{"type": string(secret.Type)} },
}

var requiredSecretKeys = map[corev1.SecretType][]string{
	corev1.SecretTypeDockercfg:        {corev1.DockerConfigKey},
	corev1.SecretTypeDockerConfigJson: {corev1.DockerConfigJsonKey},
	corev1.SecretTypeSSHAuth:          {corev1.SSHAuthPrivateKey},
	corev1.SecretTypeTLS:              {corev1.TLSCertKey, corev1.TLSPrivateKeyKey},
}
