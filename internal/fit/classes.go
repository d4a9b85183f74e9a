package fit

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/manifest"
)

const (
	defaultClassAnnotation         = "storageclass.kubernetes.io/is-default-class"
	betaDefaultClassAnnotation     = "storageclass.beta.kubernetes.io/is-default-class"
	defaultSnapshotClassAnnotation = "snapshot.storage.kubernetes.io/is-default-class"
)

// assumeClasses adds the StorageClasses that claims need. A class that is named and missing is assumed only if its
// name is a usual one, or if the manifests have no class at all. Otherwise the name may be a mistake.
func (p *planner) assumeClasses() {
	classes := all[*storagev1.StorageClass](p)
	hasDefault := slices.ContainsFunc(classes, func(class *storagev1.StorageClass) bool {
		return class.Annotations[defaultClassAnnotation] == "true" || class.Annotations[betaDefaultClassAnnotation] == "true"
	})
	if hasDefault && p.DefaultClass != "" && p.DefaultClass != noDefaultClass {
		p.Conflicts = append(p.Conflicts, "--default-class: there is a default StorageClass already")
	}
	taken := map[string]bool{}
	for _, class := range classes {
		taken[class.Name] = true
	}
	var classless []manifest.Object
	bindsStatically := false
	for _, object := range p.objects {
		for _, claim := range claimsIn(object.Object) {
			name := storagehelpers.GetPersistentVolumeClaimClass(claim)
			static := claim.Spec.VolumeName != "" || p.hasVolumeOfClass(name)
			if !storagehelpers.PersistentVolumeClaimHasClass(claim) {
				classless, bindsStatically = append(classless, object), bindsStatically || static
			} else if (len(classes) == 0 && !static || provisionerOfUsualClass(name) != "") && !taken[name] && isName(name) {
				class := p.newClass(name, cmp.Or(provisionerOfUsualClass(name), p.defaultProvisioner()))
				p.add(class, object)
				p.assume("a StorageClass %s, of %s, with the reclaim policy Delete (or add your own)", name, class.Provisioner)
			}
			taken[name] = true
		}
	}
	// A default class would keep a claim from taking a PersistentVolume that has no class.
	if len(classless) == 0 || hasDefault || p.DefaultClass == noDefaultClass || bindsStatically && p.DefaultClass == "" {
		return
	}
	name := "default"
	for taken[name] {
		name = "assumed-" + name
	}
	class := p.newClass(name, p.defaultProvisioner())
	class.Annotations = map[string]string{defaultClassAnnotation: "true"}
	p.add(class, classless[0])
	p.assume("a default StorageClass, of %s, with the reclaim policy Delete (--default-class)", class.Provisioner)
}

// IsDefaultClass reports whether a text can be the Options.DefaultClass.
func IsDefaultClass(text string) bool {
	return text == noDefaultClass || provisionersOfUsualClasses[text] != "" ||
		strings.Contains(text, ".") && len(validation.IsQualifiedName(strings.ToLower(text))) == 0
}

func isName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }

func (p *planner) hasVolumeOfClass(name string) bool {
	return slices.ContainsFunc(all[*corev1.PersistentVolume](p), func(volume *corev1.PersistentVolume) bool {
		return storagehelpers.GetPersistentVolumeClass(volume) == name
	})
}

func (p *planner) defaultProvisioner() string {
	switch {
	case p.DefaultClass != "" && p.DefaultClass != noDefaultClass:
		return cmp.Or(provisionersOfUsualClasses[p.DefaultClass], p.DefaultClass)
	case len(p.Deployed) > 0:
		return p.Deployed[0]
	case len(p.Existing.Drivers) > 0:
		return p.Existing.Drivers[0]
	}
	return DefaultMock
}

// newClass waits for a claim's first pod, as the classes of most clusters do. If there are no pods it does not wait,
// since nothing would then be shown.
func (p *planner) newClass(name, provisioner string) *storagev1.StorageClass {
	class := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisioner, AllowVolumeExpansion: new(!wellKnown[csiName(provisioner)].NoExpand),
	}
	if slices.ContainsFunc(p.objects, MakesPods) || wellKnown[csiName(provisioner)].needsNode {
		class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
	}
	return class
}

// assumeSnapshotClasses follows the same rule as assumeClasses.
func (p *planner) assumeSnapshotClasses() {
	if len(all[*snapshotv1.VolumeSnapshotClass](p)) > 0 {
		return
	}
	added := map[string]bool{}
	for _, object := range p.objects {
		snapshot, ok := object.Object.(*snapshotv1.VolumeSnapshot)
		if !ok {
			continue
		}
		name := p.driverOfClaim(namespaceOf(snapshot), ptr.Deref(snapshot.Spec.Source.PersistentVolumeClaimName, ""))
		class := &snapshotv1.VolumeSnapshotClass{Driver: name, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete}
		class.Name = ptr.Deref(snapshot.Spec.VolumeSnapshotClassName, name)
		if snapshot.Spec.VolumeSnapshotClassName == nil {
			class.Annotations = map[string]string{defaultSnapshotClassAnnotation: "true"}
		}
		if isName(name) && isName(class.Name) && !added[class.Name] {
			added[class.Name] = true
			p.add(class, object)
			p.assume("a VolumeSnapshotClass %s (or add your own)", class.Name)
		}
	}
}

// driverOfClaim is empty unless the manifests have the claim, or a StatefulSet that makes it, and it has a class.
func (p *planner) driverOfClaim(namespace, name string) string {
	for _, object := range p.objects {
		owner := object.Object.(metav1.Object)
		for _, claim := range claimsIn(object.Object) {
			if namespaceOf(owner) != namespace || claim.Name != name && !strings.HasPrefix(name, claim.Name+"-"+owner.GetName()+"-") {
				continue
			}
			for _, class := range all[*storagev1.StorageClass](p) {
				if class.Name == storagehelpers.GetPersistentVolumeClaimClass(claim) ||
					!storagehelpers.PersistentVolumeClaimHasClass(claim) && class.Annotations[defaultClassAnnotation] == "true" {
					return class.Provisioner
				}
			}
		}
	}
	return ""
}

// assumeSecrets adds the Secrets that a mock's classes and volumes name, which come with the real driver's installation.
func (p *planner) assumeSecrets() {
	present := map[corev1.SecretReference]bool{}
	for _, secret := range all[*corev1.Secret](p) {
		present[corev1.SecretReference{Name: secret.Name, Namespace: namespaceOf(secret)}] = true
	}
	for _, object := range p.objects {
		for _, name := range DriversOf(object.Object) {
			if name == DefaultMock || slices.Contains(p.Existing.Drivers, name) {
				continue
			}
			for _, secret := range secretsOf(object) {
				// A template such as ${pvc.name} is no name.
				if !present[secret] && isName(secret.Name) && isName(secret.Namespace) {
					present[secret] = true
					p.add(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: secret.Name, Namespace: secret.Namespace}}, object)
					p.assume("the Secret %s/%s, for %s (or add your own)", secret.Namespace, secret.Name, name)
				}
			}
		}
	}
}

func secretsOf(object manifest.Object) (secrets []corev1.SecretReference) {
	var parameters map[string]string
	switch o := object.Object.(type) {
	case *storagev1.StorageClass:
		parameters = o.Parameters
	case *snapshotv1.VolumeSnapshotClass:
		parameters = o.Parameters
	case *corev1.PersistentVolume:
		source := o.Spec.CSI
		for _, secret := range []*corev1.SecretReference{
			source.ControllerPublishSecretRef, source.NodeStageSecretRef, source.NodePublishSecretRef, source.ControllerExpandSecretRef, source.NodeExpandSecretRef,
		} {
			secrets = append(secrets, ptr.Deref(secret, corev1.SecretReference{}))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		if strings.HasPrefix(key, "csi.storage.k8s.io/") && strings.HasSuffix(key, "secret-name") {
			secrets = append(secrets, corev1.SecretReference{Name: parameters[key], Namespace: parameters[key+"space"]})
		}
	}
	return secrets
}

func (p *planner) assumePriorityClasses() {
	for _, object := range p.objects {
		name := PodSpecOf(object.Object).PriorityClassName
		if isName(name) && !strings.HasPrefix(name, "system-") &&
			!slices.ContainsFunc(all[*schedulingv1.PriorityClass](p), func(class *schedulingv1.PriorityClass) bool { return class.Name == name }) {
			p.add(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}}, object)
			p.assume("a PriorityClass %s (or add your own)", name)
		}
	}
}
