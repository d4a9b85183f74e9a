package kubelet_test

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/driver"
)

var noAttach = storagev1.CSIDriverSpec{AttachRequired: ptr.To(false)}

func TestRequests(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.addDriver(storagev1.CSIDriverSpec{PodInfoOnMount: ptr.To(true)})
		c.addVolume(func(pv *v1.PersistentVolume) {
			pv.Spec.MountOptions = []string{"noatime"}
			source := pv.Spec.CSI
			source.FSType, source.VolumeAttributes = "xfs", map[string]string{"tier": "gold"}
			source.NodeStageSecretRef = &v1.SecretReference{Namespace: "default", Name: "stage"}
			source.NodePublishSecretRef = &v1.SecretReference{Namespace: "default", Name: "publish"}
		})
		c.attach()
		uid := c.addPod("app", func(pod *v1.Pod) { pod.Spec.Volumes[0].PersistentVolumeClaim.ReadOnly = true })
		for _, name := range []string{"stage", "publish"} {
			c.Settle()
			secret := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{name + "-key": []byte("x")}}
			c.ok(c.Client().CoreV1().Secrets("default").Create(ctx, secret, metav1.CreateOptions{}))
		}
		c.Settle()
		assert.Contains(t, c.warnings(), `FailedMount: MountVolume.MountDevice failed for volume "pv" : fetching NodeStageSecretRef default/stage failed: `+
			`kubernetes.io/csi: failed to find the secret stage in the namespace default with error: secrets "stage" not found`)

		stage, publish := lastRequest[csi.NodeStageVolumeRequest](c), lastRequest[csi.NodePublishVolumeRequest](c)
		assert.Equal(t, fmt.Sprintf("/var/lib/kubelet/plugins/kubernetes.io/csi/mock.csi.io/%x/globalmount",
			sha256.Sum256([]byte("disk"))), stage.GetStagingTargetPath())
		assert.Equal(t, map[string]string{"tier": "gold"}, stage.GetVolumeContext())
		assert.Contains(t, stage.GetSecrets(), "stage-key")
		assert.Equal(t, "/dev/sdb", stage.GetPublishContext()["device"])
		assert.Equal(t, stage.GetStagingTargetPath(), publish.GetStagingTargetPath())
		assert.Equal(t, "/var/lib/kubelet/pods/"+string(uid)+"/volumes/kubernetes.io~csi/pv/mount", publish.GetTargetPath())
		assert.Contains(t, publish.GetSecrets(), "publish-key")
		assert.Equal(t, "/dev/sdb", publish.GetPublishContext()["device"])
		assert.True(t, publish.GetReadonly())
		assert.Equal(t, "xfs", publish.GetVolumeCapability().GetMount().GetFsType())
		assert.Equal(t, []string{"noatime"}, publish.GetVolumeCapability().GetMount().GetMountFlags())
		assert.Equal(t, map[string]string{
			"tier":                                   "gold",
			"csi.storage.k8s.io/pod.name":            "app",
			"csi.storage.k8s.io/pod.namespace":       "default",
			"csi.storage.k8s.io/pod.uid":             string(uid),
			"csi.storage.k8s.io/serviceAccount.name": "default",
			"csi.storage.k8s.io/ephemeral":           "false",
		}, publish.GetVolumeContext())
	})
}

func TestAccessModes(t *testing.T) {
	for mode, want := range map[v1.PersistentVolumeAccessMode]string{
		v1.ReadWriteOnce: "SINGLE_NODE_MULTI_WRITER", v1.ReadWriteOncePod: "SINGLE_NODE_SINGLE_WRITER",
		v1.ReadOnlyMany: "MULTI_NODE_READER_ONLY", v1.ReadWriteMany: "MULTI_NODE_MULTI_WRITER",
	} {
		run(t, driver.MockConfig{NoAttach: true}, func(c *cluster) {
			c.addDriver(noAttach)
			c.addVolume(func(pv *v1.PersistentVolume) { pv.Spec.AccessModes = []v1.PersistentVolumeAccessMode{mode} })
			c.addPod("app")
			c.Settle()
			assert.Equal(t, want, lastRequest[csi.NodeStageVolumeRequest](c).GetVolumeCapability().GetAccessMode().GetMode().String())
			c.addPod("second")
			c.Settle()
			if mode == v1.ReadWriteOncePod {
				assert.Equal(t, []string{`FailedMount: MountVolume.SetUp failed for volume "pv" : volume uses the ReadWriteOncePod access mode and is already in use by another pod`}, c.warnings())
				c.deletePod("app")
				c.Settle()
			}
			assert.Equal(t, "Running ready", c.state("second"))
		})
	}
}

func TestBlockVolumeWithoutAttach(t *testing.T) {
	run(t, driver.MockConfig{NoAttach: true}, func(c *cluster) {
		c.addDriver(noAttach)
		c.addVolume(block)
		uid := c.addPod("app", asDevice)
		c.Settle()
		assert.Equal(t, "Running ready", c.state("app"))
		assert.Empty(t, c.node().Status.VolumesInUse)
		const devices = "/var/lib/kubelet/plugins/kubernetes.io/csi/volumeDevices/"
		assert.Equal(t, []driver.Mount{
			{Volume: "disk", Node: node, Block: true, Path: devices + "publish/pv/" + string(uid)},
			{Volume: "disk", Node: node, Block: true, Path: devices + "staging/pv", Staging: true},
		}, c.backend.Mounts())
		c.deletePod("app")
		c.Settle()
		c.assertTornDown()
	})
}

func TestDriverWithoutStaging(t *testing.T) {
	run(t, driver.MockConfig{NoStage: true}, func(c *cluster) {
		c.runPod()
		assert.Empty(t, lastRequest[csi.NodePublishVolumeRequest](c).GetStagingTargetPath())
		c.deletePod("app")
		c.Settle()
		assert.Equal(t, []string{"NodeUnpublishVolume"}, c.calls())
		c.assertTornDown()
	})
}

func TestInlineVolume(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		uid := c.addPod("app", from(v1.VolumeSource{CSI: &v1.CSIVolumeSource{Driver: driverName}}))
		c.Settle()
		assert.Equal(t, []string{`FailedMount: MountVolume.SetUp failed for volume "data" : kubernetes.io/csi: mounter.SetupAt failed to check ` +
			`volume lifecycle mode: volume mode "Ephemeral" not supported by driver mock.csi.io (no CSIDriver object)`}, c.warnings())
		c.addDriver(storagev1.CSIDriverSpec{PodInfoOnMount: ptr.To(true),
			VolumeLifecycleModes: []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecycleEphemeral}})
		assert.Equal(t, "Running ready", c.state("app"))
		assert.Equal(t, fmt.Sprintf("csi-%x", sha256.Sum256([]byte(uid+"data"))),
			lastRequest[csi.NodePublishVolumeRequest](c).GetVolumeId())
		c.deletePod("app")
		c.Settle()
		assert.Equal(t, []string{"NodePublishVolume", "NodeUnpublishVolume"}, c.calls())
		c.assertTornDown()
	})
}

func TestGenericEphemeralVolume(t *testing.T) {
	template := &v1.PersistentVolumeClaimTemplate{Spec: v1.PersistentVolumeClaimSpec{
		AccessModes: []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
		Resources:   v1.VolumeResourceRequirements{Requests: v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	for _, owned := range []bool{true, false} {
		run(t, driver.MockConfig{NoAttach: true}, func(c *cluster) {
			c.addDriver(noAttach)
			uid := c.addPod("app", from(v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{VolumeClaimTemplate: template}}))
			c.addVolumeFor(metav1.ObjectMeta{Name: "app-data", OwnerReferences: []metav1.OwnerReference{
				{APIVersion: "v1", Kind: "Pod", Name: "app", UID: uid, Controller: &owned},
			}})
			c.Settle()
			assert.Equal(t, owned, c.state("app") == "Running ready")
		})
	}
}

func TestLocalVolume(t *testing.T) {
	for host, warnings := range map[string][]string{
		node:     nil,
		"node-2": {`FailedMount: MountVolume.NodeAffinity check failed for volume "pv" : no matching NodeSelectorTerms`},
	} {
		run(t, driver.MockConfig{}, func(c *cluster) {
			c.addVolume(func(pv *v1.PersistentVolume) {
				pv.Spec.PersistentVolumeSource = v1.PersistentVolumeSource{Local: &v1.LocalVolumeSource{Path: "/mnt"}}
				pv.Spec.NodeAffinity = &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{
					MatchExpressions: []v1.NodeSelectorRequirement{{Key: v1.LabelHostname,
						Operator: v1.NodeSelectorOpIn, Values: []string{host}}},
				}}}}
			})
			c.addPod("app")
			c.Settle()
			assert.Equal(t, warnings, c.warnings())
			assert.Equal(t, host == node, c.state("app") == "Running ready")
			c.deletePod("app")
			c.Settle()
			assert.Equal(t, "gone", c.state("app"))
			assert.Empty(t, c.calls())
		})
	}
}

func TestVolumeModeMismatch(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.addVolume(block)
		c.addPod("app")
		c.Settle()
		assert.Equal(t, []string{"FailedMount: Unable to attach or mount volumes: unmounted volumes=[data], unattached volumes=[], " +
			"failed to process volumes=[data]: volume data has volumeMode Block, but is specified in volumeMounts"}, c.warnings())
		assert.Equal(t, "Pending ContainerCreating", c.state("app"))
	})
}

func TestAttachmentIsCheckedBeforeStaging(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.addVolume()
		c.addAttachment(storagev1.VolumeAttachmentStatus{})
		c.patchNode(`{"status":{"volumesAttached":[{"name":"` + uniqueName + `","devicePath":""}]}}`)
		c.addPod("app")
		c.Settle()
		assert.Equal(t, []string{`FailedMount: MountVolume.WaitForAttach failed for volume "pv" : volume disk is not attached for volume attachment ` + attachmentName}, c.warnings())
		assert.Empty(t, c.calls())
	})
}
