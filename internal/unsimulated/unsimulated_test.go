package unsimulated

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestWhatIsListed(t *testing.T) {
	const claim = "volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]"
	pod := func(spec string) string { return "{apiVersion: v1, kind: Pod, spec: {" + spec + "}}" }
	job := func(spec string) string {
		return "{apiVersion: batch/v1, kind: Job, spec: {template: {spec: {" + spec + "}}}}"
	}
	for manifest, want := range map[string][]string{
		pod(claim + ", dnsPolicy: None, nodeSelector: {a: b}, containers: [{image: x, env: [{name: A}], ports: [{containerPort: 1}]}]"): nil,
		pod(claim + ", affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a}]}}"):                  nil,
		pod(claim + ", runtimeClassName: a"):                                   {"Pod spec.runtimeClassName"},
		pod("affinity: {podAffinity: {}}, volumes: [{name: d, emptyDir: {}}]"): nil,
		pod("volumes: [{name: d, nfs: {server: a}}]"):                          {"Pod spec.volumes.nfs"},
		job(claim): nil,
		"{apiVersion: v1, kind: ReplicationController, spec: {template: {spec: {" + claim + "}}}}": {"ReplicationController objects, which no simulated controller handles"},
		job(""): nil,
		"{apiVersion: v1, kind: Service, spec: {type: NodePort}}":                                                    nil,
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: Role}":                                                     nil,
		"{apiVersion: v1, kind: ResourceQuota, spec: {hard: {cpu: 1}}}":                                              {"the limits of a ResourceQuota on pods, which could keep them from being created"},
		"{apiVersion: v1, kind: ResourceQuota, spec: {hard: {requests.storage: 1Gi}}}":                               nil,
		"{apiVersion: storage.k8s.io/v1, kind: CSIDriver, spec: {requiresRepublish: false, attachRequired: true}}":   nil,
		"{apiVersion: storage.k8s.io/v1, kind: CSIDriver, spec: {fsGroupPolicy: ReadWriteOnceWithFSType}}":           nil,
		"{apiVersion: storage.k8s.io/v1, kind: CSIDriver, spec: {fsGroupPolicy: File, requiresRepublish: true}}":     {"CSIDriver spec.fsGroupPolicy"},
		"{apiVersion: v1, kind: PersistentVolume, spec: {local: {path: /a}}}":                                        {"attaching and mounting PersistentVolumes that have no spec.csi"},
		"{apiVersion: v1, kind: PersistentVolumeClaim, spec: {dataSourceRef: {apiGroup: a, kind: Backup, name: b}}}": {"the volume populator for Backup"},
	} {
		object, _, err := scheme.Codecs.UniversalDeserializer().Decode([]byte("---\n"+manifest), nil, nil)
		require.NoError(t, err)
		got := Fields(object)
		if kind := Kind(object); kind != "" {
			got = []string{kind}
		}
		assert.Equal(t, want, got, manifest)
	}
}
