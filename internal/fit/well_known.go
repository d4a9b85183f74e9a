package fit

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/driver"
)

// provisioner says how a well-known driver behaves where that decides the fate of claims and pods.
type provisioner struct {
	// MockConfig has Local and TopologyKey set if a volume is confined to a zone or to a node. If it has NoTopology, the
	// driver ignores a class's allowedTopologies. With neither, volumes are zonal only if a class asks for zones.
	driver.MockConfig
	// spansZones reports whether a class's parameters ask for disks that are copied to other zones.
	spansZones func(key, value string) bool
	// sharedHandles is the prefix of the static volumes that several nodes may write, although no other may be shared.
	sharedHandles string
	// needsNode says that it refuses a claim for which the scheduler has not chosen a node.
	needsNode bool
}

// wellKnown is keyed by the name that a driver has here; see csiName. The comment of each row names the repository, the
// commit and the files from which its facts come. In each, the CSIDriver in the deployment says whether it attaches.
var wellKnown = map[string]provisioner{
	// kubernetes-sigs/aws-ebs-csi-driver 429e202e. pkg/driver/controller.go has the capabilities, the access modes in
	// isValidCapability, the zone in newCreateVolumeResponse, and a clone's in CreateVolume.
	// By isNodeLocalVolume, a handle can stand for a different disk on each node.
	"ebs.csi.aws.com": {sharedHandles: "local-ebs://", MockConfig: driver.MockConfig{
		Local: true, LocalClones: true, TopologyKey: corev1.LabelTopologyZone, NoSharedWriters: true, NoSharedReaders: true,
	}},
	// kubernetes-sigs/aws-efs-csi-driver a4fc6760. pkg/driver/controller.go has the capabilities, and pkg/driver/node.go the
	// access modes and validateAccessType.
	"efs.csi.aws.com": {MockConfig: driver.MockConfig{
		NoAttach: true, NoTopology: true, NoBlock: true, NoExpand: true, NoSnapshots: true, NoClone: true, NoModify: true,
	}},
	// kubernetes-sigs/gcp-compute-persistent-disk-csi-driver b560165c. pkg/gce-pd-csi-driver/gce-pd-driver.go has the
	// capabilities, utils.go beside it the access modes, controller.go a clone's zone, and
	// pkg/constants/constants.go the key.
	"pd.csi.storage.gke.io": {
		MockConfig: driver.MockConfig{Local: true, LocalClones: true, TopologyKey: "topology.gke.io/zone", NoSharedWriters: true},
		spansZones: func(key, value string) bool { return key == "replication-type" && value == "regional-pd" },
	},
	// kubernetes-sigs/azuredisk-csi-driver d983d613. pkg/azuredisk/azuredisk.go has the capabilities and the key,
	// controllerserver.go beside it the zone-redundant disks and a clone's zone, and
	// pkg/azureutils/azure_disk_utils.go the access modes.
	"disk.csi.azure.com": {
		MockConfig: driver.MockConfig{
			Local: true, LocalClones: true, TopologyKey: "topology.disk.csi.azure.com/zone", NoSharedWriters: true, NoSharedReaders: true,
		},
		spansZones: func(_, value string) bool { return strings.HasSuffix(value, "_zrs") },
	},
	// kubernetes-sigs/azurefile-csi-driver 7b5ae18e. pkg/azurefile/azurefile.go has the capabilities and the access modes,
	// and controllerserver.go beside it refuses block volumes.
	"file.csi.azure.com": {MockConfig: driver.MockConfig{NoAttach: true, NoTopology: true, NoBlock: true}},
	// kubernetes-sigs/vsphere-csi-driver bf809025. pkg/csi/service/vanilla/controller.go has the capabilities. By
	// IsFileVolumeRequest in pkg/csi/service/common/util.go, a shared volume is a file share.
	"csi.vsphere.vmware.com": {MockConfig: driver.MockConfig{NoClone: true, NoModify: true}},
	// ceph/ceph-csi 52fcb7b0. internal/rbd/driver/driver.go has the capabilities, and internal/rbd/controllerserver.go the
	// access modes.
	"rbd.csi.ceph.com": {MockConfig: driver.MockConfig{NoSharedWriters: true, NoModify: true}},
	// ceph/ceph-csi 52fcb7b0. internal/cephfs/driver.go has the capabilities and the access modes, and validator.go beside
	// it refuses block volumes.
	"cephfs.csi.ceph.com": {MockConfig: driver.MockConfig{NoAttach: true, NoBlock: true, NoModify: true}},
	// kubernetes-csi/csi-driver-nfs d3b27c00. pkg/nfs/nfs.go has the capabilities, and controllerserver.go beside it
	// refuses only block volumes.
	"nfs.csi.k8s.io": {MockConfig: driver.MockConfig{NoAttach: true, NoTopology: true, NoBlock: true, NoModify: true}},
	// longhorn/longhorn-manager 5ddaa369. csi/controller_server.go has the capabilities, attaching among them, and the
	// access modes.
	"driver.longhorn.io": {MockConfig: driver.MockConfig{NoModify: true}},
	// topolvm/topolvm 83e3dcee. internal/driver/controller.go has the capabilities, and CreateVolume there the access
	// modes and the node, which for a copy is its source's. constants.go has the key.
	"topolvm.io": {MockConfig: driver.MockConfig{
		NoAttach: true, Local: true, LocalClones: true, LocalRestores: true, TopologyKey: "topology.topolvm.io/node",
		NoSharedWriters: true, NoSharedReaders: true, NoSharedBlock: true, NoModify: true,
	}},
	// rancher/local-path-provisioner 9fa2a62e. It is no CSI driver, and only makes folders. provisioner.go has the access
	// modes, the key and the need for a node.
	"rancher.io.local-path": {needsNode: true, MockConfig: driver.MockConfig{
		NoAttach: true, Local: true, TopologyKey: corev1.LabelHostname, NoBlock: true, NoSharedWriters: true, NoSharedReaders: true,
		NoExpand: true, NoSnapshots: true, NoClone: true, NoModify: true,
	}},
	// kubernetes.io/no-provisioner gets no mock, since its claims can only take existing volumes. The in-tree names become
	// those above by k8s.io/csi-translation-lib, as in Kubernetes.
}

// lookUp also knows the Ceph drivers by the names that Rook gives them, which begin with its namespace.
func lookUp(name string) (provisioner, bool) {
	for _, ceph := range []string{"rbd.csi.ceph.com", "cephfs.csi.ceph.com"} {
		if strings.HasSuffix(name, "."+ceph) {
			name = ceph
		}
	}
	found, known := wellKnown[name]
	return found, known
}

// provisionerOfUsualClass also knows a variant of a usual class, such as topolvm-provisioner-thin or gp3-encrypted.
func provisionerOfUsualClass(name string) string {
	for provisionersOfUsualClasses[name] == "" && strings.Contains(name, "-") {
		name = name[:strings.LastIndex(name, "-")]
	}
	return provisionersOfUsualClasses[name]
}

// provisionersOfUsualClasses has the classes that come with EKS, GKE, AKS, Longhorn, TopoLVM and k3s.
var provisionersOfUsualClasses = map[string]string{
	"gp2": "ebs.csi.aws.com", "gp3": "ebs.csi.aws.com",
	"standard-rwo": "pd.csi.storage.gke.io", "premium-rwo": "pd.csi.storage.gke.io",
	"managed-csi": "disk.csi.azure.com", "managed-csi-premium": "disk.csi.azure.com", "managed-premium": "disk.csi.azure.com",
	"azurefile": "file.csi.azure.com", "azurefile-csi": "file.csi.azure.com", "azurefile-csi-premium": "file.csi.azure.com",
	"longhorn": "driver.longhorn.io", "topolvm-provisioner": "topolvm.io", "local-path": "rancher.io/local-path",
}
