package scenarios_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/dev/scripttest"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim/trace"
)

const resizeFiles = `
-- claim --
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: standard}, provisioner: mock.csi.io, allowVolumeExpansion: true, parameters: {}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {storageClassName: standard, accessModes: [ReadWriteOnce], volumeMode: Filesystem, resources: {requests: {storage: 1Gi}}}}
-- web --
{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {nodeName: node-1, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],
  containers: [{name: app, image: app, volumeMounts: [{name: data, mountPath: /data}]}]}}
-- other --
{apiVersion: v1, kind: Pod, metadata: {name: other}, spec: {nodeName: node-2, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],
  containers: [{name: app, image: app, volumeMounts: [{name: data, mountPath: /data}]}]}}
-- secret --
{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {key: open-sesame}}
-- gold --
{apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: gold}, driverName: mock.csi.io, parameters: {iops: "9000"}}
-- silver --
{apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: silver}, driverName: mock.csi.io, parameters: {iops: "3000"}}
`

const (
	startWeb   = "apply claim web\nwait pod/web --for=condition=Ready\nsettle\n"
	resizeTurn = "pvc/data .status.allocatedResourceStatuses.storage "
	claimSize  = "pvc/data .status.capacity.storage "
)

func requestSize(size string) string {
	return fmt.Sprintf("patch pvc/data -p '{spec: {resources: {requests: {storage: %s}}}}'\n", size)
}

func requestClass(name string) string {
	return fmt.Sprintf("patch pvc/data -p '{spec: {volumeAttributesClassName: %s}}'\n", name)
}

// runResize runs commands on resizeFiles, after replacing pairs of strings in those.
func runResize(t *testing.T, commands string, edits ...string) trace.Trace {
	t.Helper()
	script, err := scenarios.Parse("resize", scripttest.WithoutUnusedFiles([]byte(commands+strings.NewReplacer(edits...).Replace(resizeFiles))))
	require.NoError(t, err)
	result := scenarios.Run(t, script.Scenario)
	assert.Empty(t, result.Leaked)
	return result.Trace
}

// resizeTurns lists who gave the claim each new resize status or capacity.
func resizeTurns(steps trace.Trace) (turns []string) {
	describe := func(object runtime.Object) string {
		claim, ok := object.(*corev1.PersistentVolumeClaim)
		if !ok || claim.Status.AllocatedResources == nil {
			return ""
		}
		return strings.TrimSpace(fmt.Sprint(claim.Status.Capacity.Storage(), " ", claim.Status.AllocatedResourceStatuses[corev1.ResourceStorage]))
	}
	for _, step := range steps {
		for _, change := range step.Changes {
			if after := describe(change.After); after != "" && after != describe(change.Before) {
				turns = append(turns, step.Process+" "+after)
			}
		}
	}
	return turns
}

func nodeExpansions(steps trace.Trace) (requests []*csi.NodeExpandVolumeRequest) {
	for _, step := range steps {
		if request, ok := step.Request.(*csi.NodeExpandVolumeRequest); ok && step.Kind == trace.CSIRequest {
			requests = append(requests, request)
		}
	}
	return requests
}

func TestResizeOnlineWaitsForThePodsSync(t *testing.T) {
	steps := runResize(t, startWeb+requestSize("2Gi")+`advance 50s
expect field `+resizeTurn+`NodeResizePending
expect field pvc/data '.status.conditions[*].type' 'Resizing FileSystemResizePending'
advance 15s
expect field `+claimSize+`2Gi
expect field pvc/data .status.conditions ''
expect event pod/web FileSystemResizeSuccessful 'MountVolume.NodeExpandVolume succeeded for volume "pvc-.*" node-1'
expect event pvc/data FileSystemResizeSuccessful
`+requestSize("3Gi")+`advance 1s
annotate pod/web hurry=up
advance 1s
expect field `+claimSize+"3Gi\n")
	assert.Equal(t, []string{
		"resizer 1Gi ControllerResizeInProgress", "resizer 1Gi NodeResizePending", "kubelet@node-1 1Gi NodeResizeInProgress", "kubelet@node-1 2Gi",
	}, resizeTurns(steps)[:4])
	requests := nodeExpansions(steps)
	require.Len(t, requests, 2)
	assert.EqualValues(t, 2<<30, requests[0].GetCapacityRange().GetRequiredBytes())
	assert.Regexp(t, "/pods/.*/mount$", requests[0].GetVolumePath())
	assert.Regexp(t, "/globalmount$", requests[0].GetStagingTargetPath())
}

func TestResizeFlows(t *testing.T) {
	const failOnNode = "fail kubelet@node-1 NodeExpandVolume --times 0 --code "
	const secretParameters = "parameters: {csi.storage.k8s.io/node-expand-secret-name: keys, csi.storage.k8s.io/node-expand-secret-namespace: default}"
	grow := requestSize("2Gi") + "settle\n"
	for name, flow := range map[string]struct {
		commands string
		edits    []string
	}{
		"offline, once the pod is gone": {commands: "driver --offline-expansion\n" + startWeb + grow + `
			expect event pvc/data VolumeResizeFailed 'only supports offline expansion'
			expect called ControllerExpandVolume 1
			delete pod/web
			wait pvc/data --for=condition=FileSystemResizePending
			apply web
			wait pod/web --for=condition=Ready
			expect field ` + claimSize + `2Gi
			settle
			expect called NodeExpandVolume 1`},
		"offline, asking the driver each time": {commands: "driver --offline-expansion\nsidecar resizer --handle-volume-inuse-error=false\n" +
			startWeb + grow + `
			expect no-event pvc/data VolumeResizeFailed 'only supports offline expansion'
			expect order 'resizer ControllerExpandVolume' 'resizer ControllerExpandVolume'
			expect never resizer list pod
			delete pod/web
			wait pvc/data --for=condition=FileSystemResizePending`},
		"on the node only": {commands: "driver --node-expansion-only\n" + startWeb + grow + `
			expect field ` + claimSize + `2Gi
			expect called ControllerExpandVolume 0
			expect called NodeExpandVolume 1`},
		"on the controller only": {commands: "driver --no-node-expansion\n" + startWeb + grow + `
			expect field ` + claimSize + `2Gi
			expect event pvc/data VolumeResizeSuccessful
			expect never kubelet@node-1 patch-status pvc
			expect called NodeExpandVolume 0`},
		"of a block device": {commands: "driver --node-expansion-only\n" + startWeb + grow + "expect field " + claimSize + "2Gi",
			edits: []string{"Filesystem", "Block", "volumeMounts", "volumeDevices", "mountPath", "devicePath"}},
		"on every node that shares the volume": {commands: "apply other\n" + startWeb + grow + `
			expect happened kubelet@node-1 NodeExpandVolume
			expect happened kubelet@node-2 NodeExpandVolume
			expect field ` + claimSize + "2Gi", edits: []string{"ReadWriteOnce", "ReadWriteMany"}},
		"not under a reader": {commands: startWeb + grow + `
			expect field ` + resizeTurn + `NodeResizePending
			delete pod/web
			settle
			apply web
			wait pod/web --for=condition=Ready
			expect event pod/web FileSystemResizeFailed 'requested read-only file system'
			expect called NodeExpandVolume 0
			delete pod/web pvc/data`, edits: []string{"claimName: data", "claimName: data, readOnly: true"}},
		"with a secret that comes late": {commands: startWeb + grow + `
			expect event pod/web VolumeResizeFailed 'failed to get NodeExpandSecretRef default/keys'
			expect called NodeExpandVolume 0
			apply secret
			wait pvc/data --for=jsonpath={.status.capacity.storage}=2Gi`, edits: []string{"parameters: {}", secretParameters}},
		"after an error on the node": {commands: startWeb + failOnNode + "Internal\n" + grow + `
			expect field ` + resizeTurn + `NodeResizeInProgress
			wait pvc/data --for=condition=NodeResizeError --timeout 1s
			release
			wait pvc/data --for=jsonpath={.status.capacity.storage}=2Gi
			expect field pvc/data .status.conditions ''`},
		"infeasible on the node": {commands: startWeb + failOnNode + "OutOfRange\n" + requestSize("2Gi") + `
			wait pvc/data --for=jsonpath={.status.allocatedResourceStatuses.storage}=NodeResizeInfeasible
			release
			wait pvc/data --for=jsonpath={.status.capacity.storage}=2Gi
			expect called ControllerExpandVolume 2`},
		"to a smaller size after errors on the node": {commands: "driver --node-expansion-only\n" + startWeb + failOnNode + "Internal\n" +
			requestSize("9Gi") + "settle\n" + requestSize("2Gi") + `
			wait pvc/data --for=jsonpath={.status.allocatedResourceStatuses.storage}=NodeResizeInfeasible
			release
			wait pvc/data --for=jsonpath={.status.capacity.storage}=2Gi`},
		"refused while mounted": {commands: startWeb + "fail kubelet@node-1 NodeExpandVolume --code FailedPrecondition\n" + grow + `
			advance 10m
			expect field ` + claimSize + `1Gi
			expect no-event pod/web VolumeResizeFailed
			delete pod/web
			settle
			apply web
			wait pod/web --for=condition=Ready
			expect field ` + claimSize + "2Gi"},
		"failing at the mount keeps the pod waiting": {commands: "apply claim\nsettle\n" + grow + failOnNode + `Internal
			apply web
			settle
			expect phase pod/web Pending
			expect event pod/web FailedMount 'MountVolume.Setup failed while expanding volume'
			release
			wait pod/web --for=condition=Ready
			expect field ` + claimSize + "2Gi"},
		"across a restart of the kubelet": {commands: startWeb + requestSize("2Gi") + `
			until kubelet@node-1 NodeExpandVolume
			crash kubelet@node-1
			start kubelet@node-1
			wait pvc/data --for=jsonpath={.status.capacity.storage}=2Gi`},
		"by hand": {commands: "driver --node-expansion-only\n" + startWeb + `
			patch pv/pvc-* -p '{spec: {capacity: {storage: 2Gi}}}'
			settle
			expect field ` + claimSize + `2Gi
			expect field pvc/data .status.allocatedResources ''`},
		"retried slowly when infeasible": {commands: startWeb +
			"fail resizer ControllerExpandVolume --code OutOfRange --times 2\n" + requestSize("2Gi") + `
			advance 4m50s
			expect called ControllerExpandVolume 2
			expect field ` + resizeTurn + `ControllerResizeInfeasible
			advance 3m
			expect field ` + claimSize + "2Gi"},
		"an infeasible class, then another": {commands: "apply gold silver\n" + startWeb +
			"fail resizer ControllerModifyVolume --code InvalidArgument\n" + requestClass("gold") + `
			advance 4m
			expect field pvc/data .status.modifyVolumeStatus.status Infeasible
			expect field pvc/data .status.currentVolumeAttributesClassName ''
			` + requestClass("silver") + `advance 1s
			expect field pvc/data .status.currentVolumeAttributesClassName silver
			expect field pvc/data .status.modifyVolumeStatus ''`},
		"a class that comes late": {commands: startWeb + requestClass("gold") + `settle
			expect field pvc/data .status.modifyVolumeStatus.status Pending
			apply gold
			` + requestClass("null") + requestClass("gold") + "wait pvc/data --for=jsonpath={.status.currentVolumeAttributesClassName}=gold"},
	} {
		t.Run(name, func(t *testing.T) { runResize(t, flow.commands, flow.edits...) })
	}
}

func TestResizeRequestsThatTheAPIRefuses(t *testing.T) {
	for commands, cause := range map[string]string{
		requestSize("512Mi"):                    "can not be less than status.capacity",
		requestSize("9Gi") + requestSize("1Gi"): "can not be less than status.capacity",
		"patch sc/standard -p '{allowVolumeExpansion: false}'\n" + requestSize("2Gi"): "must support resize",
		"apply gold\n" + requestClass("gold") + "settle\n" + requestClass("null"):     "update to nil is forbidden",
		"sidecar resizer --feature-gates=Topology=false\n":                            "unrecognized feature gate: Topology",
		"sidecar resizer --workers=0\n":                                               "--workers must be greater than zero",
	} {
		assert.ErrorContains(t, play(string(scripttest.WithoutUnusedFiles([]byte("apply claim\nsettle\n"+commands+resizeFiles)))).BadInput, cause)
	}
}

func TestTheResizersGateLeavesTheProvisionersAlone(t *testing.T) {
	runResize(t, `sidecar resizer --feature-gates=VolumeAttributesClass=false
		apply gold
		settle
		apply claim
		settle
		expect field pv/pvc-* .spec.volumeAttributesClassName gold
		expect never resizer list vac`, "volumeMode: Filesystem", "volumeAttributesClassName: gold")
}

// The resizer writes the reply to each of its patches into its informer's cache, even over a newer
// version. A resync reads that same cache, so only another write to the claim mends it.
func TestALateReplyLeavesTheResizerWithAStaleClaim(t *testing.T) {
	runResize(t, startWeb+"fail resizer ControllerExpandVolume --code OutOfRange\nhold resizer patch-status pvc --reply --skip 1 --times 1\n"+
		requestSize("9Gi")+"advance 1s\n"+requestSize("2Gi")+`advance 1s
		release
		advance 30m
		expect failed Conflict resizer patch-status pvc
		expect field `+claimSize+`1Gi
		annotate pvc/data touched=yes
		wait pvc/data --for=jsonpath={.status.capacity.storage}=2Gi`)
}
