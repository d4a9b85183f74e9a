package kubelets

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const namespace = metav1.NamespaceDefault

func (p *player) meta(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: p.named(name)} }

// createDriver makes the objects that a driver is installed with.
func (p *player) createDriver() error {
	driver := &storagev1.CSIDriver{ObjectMeta: p.meta("driver"), Spec: storagev1.CSIDriverSpec{
		AttachRequired: &p.Driver.Attaches, PodInfoOnMount: &p.Driver.PodInfo, RequiresRepublish: &p.Driver.Republishes,
	}}
	if p.Driver.Tokens {
		driver.Spec.TokenRequests = []storagev1.TokenRequest{{Audience: "vault"}, {Audience: "cloud", ExpirationSeconds: new(int64(600))}}
	}
	_, driverErr := p.client.StorageV1().CSIDrivers().Create(p.ctx, driver, metav1.CreateOptions{})
	_, classErr := p.client.StorageV1().StorageClasses().Create(p.ctx, &storagev1.StorageClass{
		ObjectMeta: p.meta("class"), Provisioner: p.plugin.name, AllowVolumeExpansion: new(true),
	}, metav1.CreateOptions{})
	return errors.Join(driverErr, classErr)
}

func (p *player) createVolume(v volume) error {
	p.sizes[v.Name] = 1
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	access, mode := []corev1.PersistentVolumeAccessMode{v.Access}, corev1.PersistentVolumeFilesystem
	if v.Block {
		mode = corev1.PersistentVolumeBlock
	}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: p.meta(v.Name), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: access, VolumeMode: &mode, VolumeName: p.named(v.Name), StorageClassName: new(p.named("class")),
		Resources: corev1.VolumeResourceRequirements{Requests: size},
	}}
	claims := p.client.CoreV1().PersistentVolumeClaims(namespace)
	claim, err := claims.Create(p.ctx, claim, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	pv := &corev1.PersistentVolume{ObjectMeta: p.meta(v.Name), Spec: corev1.PersistentVolumeSpec{
		AccessModes: access, VolumeMode: &mode, Capacity: size, StorageClassName: p.named("class"),
		ClaimRef: &corev1.ObjectReference{Namespace: namespace, Name: claim.Name, UID: claim.UID},
	}}
	pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: p.plugin.name, VolumeHandle: v.Name}
	if v.Options {
		if err := p.addOptions(pv); err != nil {
			return err
		}
	}
	if _, err := p.client.CoreV1().PersistentVolumes().Create(p.ctx, pv, metav1.CreateOptions{}); err != nil {
		return err
	}
	claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, AccessModes: access, Capacity: size}
	if _, err := claims.UpdateStatus(p.ctx, claim, metav1.UpdateOptions{}); err != nil {
		return err
	}
	if p.Driver.Attaches && !v.Detached {
		return p.attach(v.Name)
	}
	return nil
}

func (p *player) addOptions(pv *corev1.PersistentVolume) error {
	source := pv.Spec.CSI
	pv.Spec.MountOptions, source.FSType, source.VolumeAttributes = []string{"noatime"}, "xfs", map[string]string{"tier": "fast"}
	for use, reference := range map[string]**corev1.SecretReference{
		"stage": &source.NodeStageSecretRef, "publish": &source.NodePublishSecretRef, "expand": &source.NodeExpandSecretRef,
	} {
		secret := &corev1.Secret{ObjectMeta: p.meta(use), Data: map[string][]byte{"key": []byte("for-" + use)}}
		_, err := p.client.CoreV1().Secrets(namespace).Create(p.ctx, secret, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		*reference = &corev1.SecretReference{Namespace: namespace, Name: secret.Name}
	}
	return nil
}

func (p *player) uniqueName(volume string) string {
	return "kubernetes.io/csi/" + p.plugin.name + "^" + volume
}

// attach does what the attach-detach controller and the attacher do.
func (p *player) attach(volume string) error {
	attachments := p.client.StorageV1().VolumeAttachments()
	attachment, err := attachments.Create(p.ctx, &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("csi-%x", sha256.Sum256([]byte(volume+p.plugin.name+p.id)))},
		Spec: storagev1.VolumeAttachmentSpec{
			Attacher: p.plugin.name, NodeName: p.id,
			Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new(p.named(volume))},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	attachment.Status = storagev1.VolumeAttachmentStatus{Attached: true, AttachmentMetadata: map[string]string{"device": volume}}
	if _, err := attachments.UpdateStatus(p.ctx, attachment, metav1.UpdateOptions{}); err != nil {
		return err
	}
	p.attached = append(p.attached, corev1.AttachedVolume{Name: corev1.UniqueVolumeName(p.uniqueName(volume))})
	list, _ := json.Marshal(p.attached) // Strings always encode.
	_, err = p.client.CoreV1().Nodes().Patch(p.ctx, p.id, types.MergePatchType,
		fmt.Appendf(nil, `{"status":{"volumesAttached":%s}}`, list), metav1.PatchOptions{}, "status")
	return err
}

func (p *player) createPod(name string, volumes []string) error {
	pod := &corev1.Pod{ObjectMeta: p.meta(name), Spec: corev1.PodSpec{
		NodeName: p.id, AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false), ServiceAccountName: "default",
		Containers: []corev1.Container{{Name: "app", Image: "app:1"}},
	}}
	if p.Driver.MountGroup {
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{FSGroup: new(int64(2000))}
	}
	app := &pod.Spec.Containers[0]
	for i, word := range volumes {
		claim, readOnly := strings.CutSuffix(word, ":ro")
		inPod := fmt.Sprint("data-", i)
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: inPod, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: p.named(claim), ReadOnly: readOnly},
		}})
		if p.volume(claim).Block {
			app.VolumeDevices = append(app.VolumeDevices, corev1.VolumeDevice{Name: inPod, DevicePath: "/dev/" + inPod})
		} else {
			app.VolumeMounts = append(app.VolumeMounts, corev1.VolumeMount{Name: inPod, MountPath: "/" + inPod})
		}
	}
	// The plugin waits until it can tell the pod by its UID.
	p.plugin.mutex.Lock()
	defer p.plugin.mutex.Unlock()
	pod, err := p.client.CoreV1().Pods(namespace).Create(p.ctx, pod, metav1.CreateOptions{})
	if err == nil {
		p.plugin.aliases = append(p.plugin.aliases, string(pod.UID), "<uid-"+name+">")
	}
	return err
}

func (p *player) deletePod(name string, force bool) error {
	var options metav1.DeleteOptions
	if force {
		options.GracePeriodSeconds = new(int64(0))
	}
	return p.client.CoreV1().Pods(namespace).Delete(p.ctx, p.named(name), options)
}

// annotate makes the kubelet sync a pod.
func (p *player) annotate(pod string) error {
	p.edits++
	_, err := p.client.CoreV1().Pods(namespace).Patch(p.ctx, p.named(pod), types.MergePatchType,
		fmt.Appendf(nil, `{"metadata":{"annotations":{"edit":"%d"}}}`, p.edits), metav1.PatchOptions{})
	return err
}

// deleteClaim leaves the claim terminating, because nothing here removes its protection.
func (p *player) deleteClaim(volume string) error {
	return p.client.CoreV1().PersistentVolumeClaims(namespace).Delete(p.ctx, p.named(volume), metav1.DeleteOptions{})
}

// expand does what a user and the resizer do to add 1 GiB. It then changes the volume's pods, because a kubelet would
// otherwise take up to 90 s to look at the volume again.
func (p *player) expand(volume string) error {
	p.sizes[volume]++
	name, size := p.named(volume), fmt.Sprintf(`{"storage":"%dGi"}`, p.sizes[volume])
	core, options := p.client.CoreV1(), metav1.PatchOptions{}
	_, requestErr := core.PersistentVolumeClaims(namespace).Patch(p.ctx, name, types.MergePatchType,
		[]byte(`{"spec":{"resources":{"requests":`+size+`}}}`), options)
	_, statusErr := core.PersistentVolumeClaims(namespace).Patch(p.ctx, name, types.MergePatchType,
		[]byte(`{"status":{"allocatedResources":`+size+`,"allocatedResourceStatuses":{"storage":"NodeResizePending"},`+
			`"conditions":[{"type":"FileSystemResizePending","status":"True"}]}}`), options, "status")
	_, volumeErr := core.PersistentVolumes().Patch(p.ctx, name, types.MergePatchType, []byte(`{"spec":{"capacity":`+size+`}}`), options)
	for _, pod := range p.users(volume) {
		err := p.annotate(pod)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return errors.Join(requestErr, statusErr, volumeErr)
}
