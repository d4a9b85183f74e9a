package kinds

import (
	"fmt"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// These rules follow k8s.io/kubernetes/pkg/apis/core/v1/defaults.go and
// k8s.io/kubernetes/pkg/apis/core/validation/validation.go. For the in-tree plugins that CSI has replaced, they only
// check whether the source is present, and not its fields.

func defaultPersistentSource(source *corev1.PersistentVolumeSource) {
	if source.HostPath != nil {
		fill(&source.HostPath.Type, corev1.HostPathUnset)
	}
	if source.ISCSI != nil {
		fillZero(&source.ISCSI.ISCSIInterface, "default")
	}
}

func defaultVolumeSource(source *corev1.VolumeSource) {
	const mode = 0o644
	switch {
	case *source == corev1.VolumeSource{}:
		source.EmptyDir = &corev1.EmptyDirVolumeSource{}
	case source.HostPath != nil:
		fill(&source.HostPath.Type, corev1.HostPathUnset)
	case source.ISCSI != nil:
		fillZero(&source.ISCSI.ISCSIInterface, "default")
	case source.Secret != nil:
		fill(&source.Secret.DefaultMode, mode)
	case source.ConfigMap != nil:
		fill(&source.ConfigMap.DefaultMode, mode)
	case source.DownwardAPI != nil:
		fill(&source.DownwardAPI.DefaultMode, mode)
		defaultDownwardFiles(source.DownwardAPI.Items)
	case source.Projected != nil:
		fill(&source.Projected.DefaultMode, mode)
		for _, projection := range source.Projected.Sources {
			if projection.ServiceAccountToken != nil {
				fill(&projection.ServiceAccountToken.ExpirationSeconds, 3600)
			}
			if projection.DownwardAPI != nil {
				defaultDownwardFiles(projection.DownwardAPI.Items)
			}
		}
	case source.Ephemeral != nil && source.Ephemeral.VolumeClaimTemplate != nil:
		defaultClaimSpec(&source.Ephemeral.VolumeClaimTemplate.Spec)
	}
}

func defaultDownwardFiles(files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		if file.FieldRef != nil {
			fillZero(&file.FieldRef.APIVersion, "v1")
		}
	}
}

// option is one type of volume that a source may be.
type option struct {
	name  string
	set   bool
	check func(*field.Path)
}

// exactlyOne checks the first option that is set, and refuses the others.
func (p *problems) exactlyOne(path *field.Path, options []option) {
	found := false
	for _, option := range options {
		switch {
		case !option.set:
			continue
		case found:
			p.forbidden(path.Child(option.name), "may not specify more than 1 volume type")
		case option.check != nil:
			option.check(path.Child(option.name))
		}
		found = true
	}
	if !found {
		p.required(path, "must specify a volume type")
	}
}

func (p *problems) persistentSource(spec *field.Path, s *corev1.PersistentVolumeSpec) {
	p.exactlyOne(spec, []option{
		{"hostPath", s.HostPath != nil, func(path *field.Path) { p.hostPath(path, s.HostPath) }},
		{"gcePersistentDisk", s.GCEPersistentDisk != nil, nil},
		{"awsElasticBlockStore", s.AWSElasticBlockStore != nil, nil},
		{"glusterfs", s.Glusterfs != nil, nil},
		{"flocker", s.Flocker != nil, nil},
		{"nfs", s.NFS != nil, func(path *field.Path) { p.nfs(path, s.NFS) }},
		{"rbd", s.RBD != nil, nil},
		{"quobyte", s.Quobyte != nil, nil},
		{"cephFS", s.CephFS != nil, nil},
		{"iscsi", s.ISCSI != nil, nil},
		{"cinder", s.Cinder != nil, nil},
		{"fc", s.FC != nil, nil},
		{"flexVolume", s.FlexVolume != nil, nil},
		{"azureFile", s.AzureFile != nil, nil},
		{"vsphereVolume", s.VsphereVolume != nil, nil},
		{"photonPersistentDisk", s.PhotonPersistentDisk != nil, nil},
		{"portworxVolume", s.PortworxVolume != nil, nil},
		{"azureDisk", s.AzureDisk != nil, nil},
		{"scaleIO", s.ScaleIO != nil, nil},
		{"local", s.Local != nil, func(path *field.Path) {
			if p.present(path.Child("path"), s.Local.Path) {
				p.noBacksteps(path.Child("path"), s.Local.Path)
			}
			if s.NodeAffinity == nil {
				p.required(spec.Child("nodeAffinity"), "Local volume requires node affinity")
			}
		}},
		{"storageos", s.StorageOS != nil, nil},
		{"csi", s.CSI != nil, func(path *field.Path) {
			p.driverName(path.Child("driver"), s.CSI.Driver)
			p.present(path.Child("volumeHandle"), s.CSI.VolumeHandle)
			p.secretReference(path.Child("controllerPublishSecretRef"), s.CSI.ControllerPublishSecretRef)
			p.secretReference(path.Child("controllerExpandSecretRef"), s.CSI.ControllerExpandSecretRef)
			p.secretReference(path.Child("nodePublishSecretRef"), s.CSI.NodePublishSecretRef)
			p.secretReference(path.Child("nodeExpandSecretRef"), s.CSI.NodeExpandSecretRef)
		}},
	})
}

func (p *problems) podSource(at *field.Path, v *corev1.Volume, podName string) {
	p.exactlyOne(at, []option{
		{"emptyDir", v.EmptyDir != nil, func(path *field.Path) {
			if limit := v.EmptyDir.SizeLimit; limit != nil && limit.Sign() < 0 {
				p.forbidden(path.Child("sizeLimit"), "SizeLimit field must be a valid resource quantity")
			}
		}},
		{"hostPath", v.HostPath != nil, func(path *field.Path) { p.hostPath(path, v.HostPath) }},
		{"gitRepo", v.GitRepo != nil, nil},
		{"gcePersistentDisk", v.GCEPersistentDisk != nil, nil},
		{"awsElasticBlockStore", v.AWSElasticBlockStore != nil, nil},
		{"secret", v.Secret != nil, func(path *field.Path) {
			p.present(path.Child("secretName"), v.Secret.SecretName)
			p.projectedKeys(path, v.Secret.DefaultMode, v.Secret.Items)
		}},
		{"nfs", v.NFS != nil, func(path *field.Path) { p.nfs(path, v.NFS) }},
		{"iscsi", v.ISCSI != nil, nil},
		{"glusterfs", v.Glusterfs != nil, nil},
		{"flocker", v.Flocker != nil, nil},
		{"persistentVolumeClaim", v.PersistentVolumeClaim != nil, func(path *field.Path) {
			p.present(path.Child("claimName"), v.PersistentVolumeClaim.ClaimName)
		}},
		{"rbd", v.RBD != nil, nil},
		{"cinder", v.Cinder != nil, nil},
		{"cephFS", v.CephFS != nil, nil},
		{"quobyte", v.Quobyte != nil, nil},
		{"downwardAPI", v.DownwardAPI != nil, nil},
		{"fc", v.FC != nil, nil},
		{"flexVolume", v.FlexVolume != nil, nil},
		{"configMap", v.ConfigMap != nil, func(path *field.Path) {
			p.present(path.Child("name"), v.ConfigMap.Name)
			p.projectedKeys(path, v.ConfigMap.DefaultMode, v.ConfigMap.Items)
		}},
		{"azureFile", v.AzureFile != nil, nil},
		{"vsphereVolume", v.VsphereVolume != nil, nil},
		{"photonPersistentDisk", v.PhotonPersistentDisk != nil, nil},
		{"portworxVolume", v.PortworxVolume != nil, nil},
		{"azureDisk", v.AzureDisk != nil, nil},
		{"storageos", v.StorageOS != nil, nil},
		{"projected", v.Projected != nil, nil},
		{"scaleIO", v.ScaleIO != nil, nil},
		{"csi", v.CSI != nil, func(path *field.Path) {
			p.driverName(path.Child("driver"), v.CSI.Driver)
			if secret := v.CSI.NodePublishSecretRef; secret != nil &&
				p.present(path.Child("nodePublishSecretRef", "name"), secret.Name) {
				p.subdomain(path.Child("name"), secret.Name)
			}
		}},
		{"ephemeral", v.Ephemeral != nil, func(path *field.Path) {
			p.claimTemplate(path.Child("volumeClaimTemplate"), v.Ephemeral.VolumeClaimTemplate)
			if podName == "" || v.Name == "" {
				return
			}
			claim := podName + "-" + v.Name
			for _, message := range validation.IsDNS1123Subdomain(claim) {
				p.invalid(at.Child("name"), v.Name, fmt.Sprintf("PVC name %q: %v", claim, message))
			}
		}},
		{"image", v.Image != nil, nil},
	})
}

func (p *problems) hostPath(path *field.Path, source *corev1.HostPathVolumeSource) {
	if !p.present(path.Child("path"), source.Path) {
		return
	}
	p.noBacksteps(path.Child("path"), source.Path)
	if source.Type != nil {
		oneOf(p, path.Child("type"), *source.Type, corev1.HostPathUnset, corev1.HostPathBlockDev,
			corev1.HostPathCharDev, corev1.HostPathDirectory,
			corev1.HostPathDirectoryOrCreate, corev1.HostPathFile, corev1.HostPathFileOrCreate, corev1.HostPathSocket)
	}
}

func (p *problems) nfs(path *field.Path, source *corev1.NFSVolumeSource) {
	p.present(path.Child("server"), source.Server)
	p.present(path.Child("path"), source.Path)
	if !strings.HasPrefix(source.Path, "/") {
		p.invalid(path.Child("path"), source.Path, "must be an absolute path")
	}
}

func (p *problems) secretReference(path *field.Path, secret *corev1.SecretReference) {
	if secret == nil {
		return
	}
	if p.present(path.Child("name"), secret.Name) {
		p.subdomain(path.Child("name"), secret.Name)
	}
	if p.present(path.Child("namespace"), secret.Namespace) {
		p.dnsLabel(path.Child("namespace"), secret.Namespace)
	}
}

func (p *problems) projectedKeys(path *field.Path, defaultMode *int32, items []corev1.KeyToPath) {
	p.fileMode(path.Child("defaultMode"), defaultMode)
	for i, item := range items {
		at := path.Child("items").Index(i)
		p.present(at.Child("key"), item.Key)
		p.present(at.Child("path"), item.Path)
		p.descendingPath(at.Child("path"), item.Path)
		// The kubelet keeps its own files under such names.
		if strings.HasPrefix(item.Path, "..") && !strings.HasPrefix(item.Path, "../") {
			p.invalid(at.Child("path"), item.Path, "must not start with '..'")
		}
		p.fileMode(at.Child("mode"), item.Mode)
	}
}

func (p *problems) fileMode(path *field.Path, mode *int32) {
	if mode != nil && (*mode < 0 || *mode > 0o777) {
		p.invalid(path, *mode, "must be a number between 0 and 0777 (octal), both inclusive")
	}
}

func (p *problems) claimTemplate(path *field.Path, template *corev1.PersistentVolumeClaimTemplate) {
	if template == nil {
		p.required(path, "")
		return
	}
	metadata := path.Child("metadata")
	p.add(ordered(apivalidation.ValidateAnnotations(template.Annotations, metadata.Child("annotations")))...)
	p.add(ordered(metavalidation.ValidateLabels(template.Labels, metadata.Child("labels")))...)
	for declared, value := range reflect.ValueOf(template.ObjectMeta).Fields() {
		if name, _, _ := strings.Cut(declared.Tag.Get("json"), ","); name != "labels" && name != "annotations" && !value.IsZero() {
			p.forbidden(metadata.Child(strings.ToLower(declared.Name[:1])+declared.Name[1:]), "cannot be set")
		}
	}
	p.claimSpec(path.Child("spec"), &template.Spec)
}
