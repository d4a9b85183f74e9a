package scenarios_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/internal/campaign"
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/scenarios"
)

// ending is the verdict of a run, followed by its summary with single spaces.
func ending(t testing.TB, loaded *script.Script, flags script.FitFlags) string {
	require.NoError(t, loaded.Override(flags))
	result := cluster.Play(cluster.Config{}, loaded.Scenario)
	require.NoError(t, result.BadInput)
	text := "PASS"
	if len(result.Failures) > 0 {
		text = "FAIL " + strings.Join(result.Failures, " ")
	} else if result.Undecided != nil {
		text = "UNDECIDED " + result.Undecided.Error()
	}
	for _, step := range result.Trace {
		if step.Verb == "summary" {
			text += step.Detail
		}
	}
	return strings.Join(strings.Fields(text), " ")
}

func assertEnding(t *testing.T, got string, want []string) {
	t.Helper()
	assert.True(t, strings.HasPrefix(got, want[0]), "want %s: %s", want[0], got)
	for _, part := range want[1:] {
		assert.Contains(t, got, part)
	}
}

func TestManifestsEndAsOnARealCluster(t *testing.T) {
	for _, test := range []struct {
		file  string
		flags script.FitFlags
		want  []string
	}{
		{file: "no-class", want: []string{"PASS", "a default StorageClass", "ledger-0 Running", "destroy no data", "a StatefulSet leaves its PVCs"}},
		{"no-class", script.FitFlags{DefaultClass: "none"}, []string{"UNDECIDED", "no default StorageClass"}},
		{"no-class", script.FitFlags{DefaultClass: "ebs.csi.aws.com"}, []string{"PASS", "4 nodes in zone-1 and zone-2", "only within the volume's zone"}},
		{"no-class", script.FitFlags{DefaultClass: "ebs.csi.aws.com", Nodes: 2}, []string{"PASS", "could not move: pod/ledger-0: no other node reaches"}},
		{file: "zonal-immediate", want: []string{"FAIL", "pod/app can never run", "didn't match PersistentVolume's node affinity", "lacks WaitForFirstConsumer"}},
		{"zonal-immediate", script.FitFlags{Mocks: []string{"ebs.csi.aws.com --no-topology"}}, []string{"PASS", "app Running node-2 zone-b"}},
		{"zonal-immediate", script.FitFlags{Mocks: []string{"ebs.csi.aws.com --attach-limit 5"}}, []string{"FAIL"}},
		{"no-class", script.FitFlags{Mocks: []string{"mock.csi.io --capacity 1Gi"}}, []string{"FAIL", "not enough capacity"}},
		{file: "node-local-class", want: []string{"PASS", "would destroy: pvc/files", "could not move"}},
		{file: "static-pv", want: []string{"PASS", "photos 5Gi share photos", "videos 50Gi share videos", "reclaim policy is Retain"}},
		{file: "pod-affinity", want: []string{"PASS", "reader Running node-1", "writer Running node-1", "no controller would create the pod again"}},
		{file: "spread", want: []string{"UNDECIDED", "ledger-2 Pending", "topology spread constraints", "--nodes"}},
		{"spread", script.FitFlags{Nodes: 2}, []string{"FAIL", "pod/ledger-2 can never run"}},
		{"spread", script.FitFlags{Nodes: 3}, []string{"PASS", "ledger-2 Running node-3"}},
		{file: "quota", want: []string{"FAIL", "exceeded quota: storage, requested: persistentvolumeclaims=1,requests.storage=4Gi, " +
			"used: persistentvolumeclaims=1,requests.storage=4Gi, limited: persistentvolumeclaims=1,requests.storage=5Gi"}},
		{file: "job", want: []string{"PASS", "Succeeded node-1 export"}},
		{file: "zonal-clone", want: []string{"FAIL", "pod/reader can never run", "didn't match PersistentVolume's node affinity"}},
		{file: "node-name", want: []string{"FAIL", "bypasses the scheduler", "app Pending worker-a"}},
		{file: "only-custom-resource", want: []string{"UNDECIDED", "nothing was tested"}},
	} {
		t.Run(test.file+strings.Join(test.flags.Words(), " "), func(t *testing.T) {
			loaded, err := script.Load("testdata/fit/" + test.file + ".yaml")
			require.NoError(t, err)
			assertEnding(t, ending(t, loaded, test.flags), test.want)
		})
	}
}

func documents(texts ...string) string { return "---\n" + strings.Join(texts, "\n---\n") }

func classOf(provisioner, more string) string {
	return "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: " + provisioner + ", " + more + "}"
}

func claimOf(name, mode, more string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {accessModes: [%s], resources: {requests: {storage: 2Gi}}, %s}}", name, mode, more)
}

const mountsData = "containers: [{name: a, image: a, volumeMounts: [{name: d, mountPath: /d}]}]"

func podOf(more string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {" + mountsData + ", volumes: [{name: d, persistentVolumeClaim: {claimName: data}}], " + more + "}}"
}

func statefulSetOf(replicas int, spec, pod, claim string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: %d, selector: {matchLabels: {app: db}}, "+
		"template: {metadata: {labels: {app: db}}, spec: {%s, %s}}, "+
		"volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, %s}}], %s}}",
		replicas, mountsData, pod, claim, spec)
}

const preInstall = "annotations: {helm.sh/hook: pre-install}"

func jobOf(kind, metadata, podAnnotations string) string {
	spec := "{backoffLimit: 1, template: {metadata: {annotations: {" + podAnnotations + "}}, spec: {restartPolicy: OnFailure, " + mountsData +
		", volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]}}}"
	if kind == "CronJob" {
		spec = "{schedule: '@yearly', jobTemplate: {spec: " + spec + "}}"
	}
	return "{apiVersion: batch/v1, kind: " + kind + ", metadata: {name: task, " + metadata + "}, spec: " + spec + "}"
}

func quotaOf(hard string) string {
	return "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {" + hard + "}}}"
}

func apartBy(key string) string {
	return "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: " + key + ", labelSelector: {matchLabels: {app: db}}}]}}"
}

func TestWhatManifestsTakeForGranted(t *testing.T) {
	const onDisk, waits = "storageClassName: disk", "volumeBindingMode: WaitForFirstConsumer"
	data := claimOf("data", "ReadWriteOnce", onDisk)
	volume := func(more string) string {
		return "{apiVersion: v1, kind: PersistentVolume, metadata: {name: old}, spec: {capacity: {storage: 2Gi}, accessModes: [ReadWriteOnce], " + more + "}}"
	}
	for name, test := range map[string]struct {
		manifests string
		want      []string
	}{
		"a node for each replica": {documents(statefulSetOf(5, "", apartBy("kubernetes.io/hostname"), "")), []string{"PASS", "5 nodes", "db-4 Running node-5", "only if a node is added"}},
		"a zone for each replica": {documents(statefulSetOf(3, "", apartBy("topology.kubernetes.io/zone"), "")), []string{"PASS", "db-2 Running node-3 zone-3"}},
		"a rack for each replica": {documents(statefulSetOf(3, "", apartBy("rack"), "")), []string{"PASS", "labelled with rack"}},
		"labels and a PriorityClass": {
			documents(statefulSetOf(1, "", "priorityClassName: high, nodeSelector: {pool: db, kubernetes.io/arch: arm64}", "")),
			[]string{"PASS", "a PriorityClass high", "labelled with kubernetes.io/arch and pool"},
		},
		"labels that exclude each other": {
			documents(statefulSetOf(1, "", "nodeSelector: {pool: db}", ""), claimOf("data", "ReadWriteOnce", ""), podOf("nodeSelector: {pool: web}")),
			[]string{"PASS", "4 nodes", "app Running node-3"},
		},
		"a usual class":                {documents(statefulSetOf(1, "", "", "storageClassName: gp3")), []string{"PASS", "a StorageClass gp3, of ebs.csi.aws.com"}},
		"a misspelt class":             {documents(classOf("mock.csi.io", ""), claimOf("data", "ReadWriteOnce", "storageClassName: dsik")), []string{"FAIL", "can never bind"}},
		"no class for a static volume": {documents(claimOf("data", "ReadWriteOnce", ""), volume("nfs: {server: a, path: /b}")), []string{"PASS", "data 2Gi - old"}},
		"a local volume's node": {
			documents(classOf("kubernetes.io/no-provisioner", waits), data, podOf(""), volume(onDisk+", local: {path: /a}, nodeAffinity: {required: "+
				"{nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [Big-One]}]}]}}")),
			[]string{"PASS", "app Running big-one"},
		},
		"volumes that come from elsewhere": {documents(classOf("kubernetes.io/no-provisioner", waits), data, podOf("")), []string{"UNDECIDED", "no PersistentVolume"}},
		"an in-tree class": {
			documents(classOf("kubernetes.io/gce-pd", waits+", allowedTopologies: [{matchLabelExpressions: [{key: failure-domain.beta.kubernetes.io/zone, values: [east]}, "+
				"{key: topology.kubernetes.io/region, values: [us]}]}]"), data, podOf("")),
			[]string{"PASS", "pd.csi.storage.gke.io serves", "app Running node-1 east"},
		},
		"a disk cannot be shared": {
			documents(classOf("ebs.csi.aws.com", ""), claimOf("data", "ReadWriteMany", onDisk)), []string{"FAIL", "does not support the access mode MULTI_NODE_MULTI_WRITER"},
		},
		"a block device can": {documents(classOf("ebs.csi.aws.com", ""), claimOf("data", "ReadWriteMany", onDisk+", volumeMode: Block")), []string{"PASS"}},
		"a disk in several zones": {
			documents(classOf("disk.csi.azure.com", "parameters: {skuName: Premium_ZRS}"), statefulSetOf(1, "", "", onDisk)), []string{"PASS", "to any node"},
		},
		"a CSIDriver wins": {
			documents(classOf("topolvm.io", waits), data, podOf(""),
				"{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: topolvm.io}, spec: {attachRequired: true, storageCapacity: true}}"),
			[]string{"PASS", "are attached, stay on one node"},
		},
		"a driver's Secret": {
			documents(classOf("rook-ceph.rbd.csi.ceph.com", "parameters: {csi.storage.k8s.io/provisioner-secret-name: key, csi.storage.k8s.io/provisioner-secret-namespace: ceph}"), data),
			[]string{"PASS", "the Secret ceph/key", "refuse ReadWriteMany"},
		},
		"a snapshot's class": {
			documents(claimOf("data", "ReadWriteOnce", ""), "{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: s}, spec: {source: {persistentVolumeClaimName: data}}}"),
			[]string{"PASS", "a VolumeSnapshotClass", "vs/s: in the manifests, and the deletion policy is Delete"},
		},
		"PVCs that go with their set": {
			documents(statefulSetOf(2, "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}", "", "")),
			[]string{"PASS", "would destroy: pvc/d-db-0, pvc/d-db-1: the StatefulSet has whenDeleted: Delete"},
		},
		"a CronJob and a Helm test": {
			documents(claimOf("data", "ReadWriteOnce", ""), strings.Replace(podOf(""), "{name: app}", "{name: test, annotations: {helm.sh/hook: test}}", 1),
				jobOf("CronJob", "", "")),
			[]string{"PASS", "Helm's hooks", "CLASS PV job/task-once", "Succeeded"},
		},
		"a backup of a disk that is in use": {
			documents(claimOf("data", "ReadWriteOnce", ""), jobOf("CronJob", "", ""), podOf("")), []string{"FAIL", "pod/task-once-", "Multi-Attach"},
		},
		"a hook that finishes first": {
			documents(podOf(""), strings.Replace(claimOf("data", "ReadWriteOnce", ""), "name: data", "name: data, "+preInstall, 1), jobOf("Job", preInstall, "")),
			[]string{"PASS", "app Running", "Succeeded"},
		},
		"a Job that keeps failing": {
			documents(claimOf("data", "ReadWriteOnce", ""), jobOf("Job", "", "csisim/exit-code: '1'")), []string{"FAIL", "job/task can never complete", "BackoffLimitExceeded"},
		},
		"a Job that never ends": {documents(claimOf("data", "ReadWriteOnce", ""), jobOf("Job", "", "csisim/run-time: forever")), []string{"UNDECIDED", "more time"}},
		"a Job that shares a disk by luck": {
			documents(claimOf("data", "ReadWriteOnce", ""), jobOf("Job", "", ""), statefulSetOf(1, "", "volumes: [{name: e, persistentVolumeClaim: {claimName: data}}]", "")),
			[]string{"PASS", "Works only by chance: pvc/data: pods share it"},
		},
		"a class of the cluster's":       {documents(classOf("mock.csi.io", ""), claimOf("data", "ReadWriteOnce", "storageClassName: archive")), []string{"UNDECIDED", "your cluster has its StorageClass"}},
		"a usual class beside one's own": {documents(classOf("mock.csi.io", ""), claimOf("data", "ReadWriteOnce", "storageClassName: gp3")), []string{"PASS"}},
		"a volume that nothing can delete": {
			documents(claimOf("data", "ReadWriteOnce", ""), volume("nfs: {server: a, path: /b}, persistentVolumeReclaimPolicy: Delete")), []string{"PASS", "destroy no data"},
		},
		"a driver that keeps the data": {documents(classOf("nfs.csi.k8s.io", "parameters: {onDelete: retain}"), data), []string{"PASS", "destroy no data"}},
		"an unknown driver":            {documents(classOf("openebs.io/local", ""), statefulSetOf(1, "", "tolerations: [{operator: Exists}]", onDisk)), []string{"PASS", "cannot know", "never evicted"}},
		"a pod that its kubelet rejects": {
			documents(classOf("mock.csi.io", ""), data, podOf("nodeName: a, nodeSelector: {kubernetes.io/hostname: b}")), []string{"FAIL", "pod/app has failed"},
		},
		"a workload without replicas": {documents(claimOf("data", "ReadWriteOnce", ""), statefulSetOf(0, "", "", "")), []string{"UNDECIDED", "nothing was tested"}},
		"a suspended CronJob": {
			documents(claimOf("data", "ReadWriteOnce", ""), strings.Replace(jobOf("CronJob", "", ""), "schedule:", "suspend: true, schedule:", 1)),
			[]string{"UNDECIDED", "nothing was tested"},
		},
		"a quota that the pods exceed":       {documents(statefulSetOf(2, "", "", ""), quotaOf("pods: 1")), []string{"UNDECIDED", "may refuse some of the pods"}},
		"a quota that wants requests stated": {documents(statefulSetOf(1, "", "", ""), quotaOf("requests.cpu: 4")), []string{"UNDECIDED", "may refuse some of the pods"}},
		"a quota that the pods fit":          {documents(statefulSetOf(2, "", "", ""), quotaOf("pods: 2, requests.storage: 2Gi")), []string{"PASS"}},
		"a LimitRange": {
			documents(claimOf("data", "ReadWriteOnce", ""), "{apiVersion: v1, kind: LimitRange, metadata: {name: a}, spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 1Gi}}]}}"),
			[]string{"FAIL", "is forbidden: maximum storage usage per PersistentVolumeClaim is 1Gi, but request is 2Gi"},
		},
		"the manifests' own nodes": {
			documents("{apiVersion: v1, kind: Node, metadata: {name: only, labels: {pool: a}}}", claimOf("data", "ReadWriteOnce", ""), podOf("nodeSelector: {pool: a}")),
			[]string{"PASS", "app Running only", "there is no other node"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			loaded, err := script.Parse("app.yaml", []byte(test.manifests))
			require.NoError(t, err)
			assertEnding(t, ending(t, loaded, script.FitFlags{}), test.want)
		})
	}
}

// Whichever zone the provisioner picks, one of the two pods cannot use it.
func TestAZoneThatFitsByLuckIsReported(t *testing.T) {
	var verdicts []string
	for _, zone := range []string{"zone-1", "zone-2"} {
		loaded, err := script.Parse("app.yaml", []byte(documents(classOf("ebs.csi.aws.com", ""), claimOf("data", "ReadWriteOnce", "storageClassName: disk"),
			podOf("nodeSelector: {topology.kubernetes.io/zone: "+zone+"}"))))
		require.NoError(t, err)
		got := ending(t, loaded, script.FitFlags{})
		verdicts = append(verdicts, got[:4])
		assert.Equal(t, got[:4] == "PASS", strings.Contains(got, "Works only by chance: pod/app: sc/disk could have"), got)
	}
	assert.ElementsMatch(t, []string{"PASS", "FAIL"}, verdicts)
}

func TestOnlyThoseWhoAskGetAFittedCluster(t *testing.T) {
	scenarios.Run(t, func(c *scenarios.Cluster) {
		c.Nodes("a,disk=ssd")
		c.ApplyFitted("testdata/fit/no-class.yaml")
		c.Settle()
		assertions.ClaimBound(c, "default/data-ledger-0")
		assert.Regexp(c, `ledger-0 +Running +a `, c.Summary())
	})
	assert.True(t, play("apply fit/no-class.yaml\nsettle\nexpect phase pvc/data-ledger-0 Pending\n").Passed())
	assert.True(t, play("apply --fit --nodes 3 fit/no-class.yaml\nsettle\nsummary\nexpect count node 3\nexpect bound pvc/data-ledger-0\n").Passed())
	assert.ErrorContains(t, play("apply --nodes 3 fit/no-class.yaml\n").BadInput, "--nodes needs --fit")
	assert.ErrorContains(t, play("nodes a\napply --fit --nodes 3 fit/no-class.yaml\n").BadInput, "chosen already")
	assert.ErrorContains(t, play("nodes a,b\nsettle\n").BadInput, "bad labels for the node a")
	assert.ErrorContains(t, play("apply --fit fit/job.yaml\nadvance 5s\nannotate pod/export-* csisim/run-time=soon\nsettle\n").BadInput, "want a duration")
}

func TestAQuotaLimitsExpansionAndSnapshots(t *testing.T) {
	scenarios.Run(t, func(c *scenarios.Cluster) {
		c.Apply(documents(classOf("mock.csi.io", "allowVolumeExpansion: true"), claimOf("data", "ReadWriteOnce", "storageClassName: disk"),
			"{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {disk.storageclass.storage.k8s.io/requests.storage: 3Gi, "+
				"count/volumesnapshots.snapshot.storage.k8s.io: 0}}}"))
		c.Settle()
		grow := func(size string) error {
			_, err := c.Client().CoreV1().PersistentVolumeClaims("default").Patch(context.Background(), "data", types.MergePatchType,
				[]byte(`{"spec": {"resources": {"requests": {"storage": "`+size+`"}}}}`), metav1.PatchOptions{})
			return err
		}
		require.ErrorContains(c, grow("4Gi"), "requested: disk.storageclass.storage.k8s.io/requests.storage=2Gi, used: disk.storageclass.storage.k8s.io/requests.storage=2Gi")
		require.NoError(c, grow("3Gi"))
		_, err := c.SnapshotClient().SnapshotV1().VolumeSnapshots("default").Create(context.Background(), &snapshotv1.VolumeSnapshot{
			ObjectMeta: metav1.ObjectMeta{Name: "s"}, Spec: snapshotv1.VolumeSnapshotSpec{Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: new("data")}},
		}, metav1.CreateOptions{})
		require.ErrorContains(c, err, "exceeded quota: q")
		c.Settle()
		quota, err := c.Client().CoreV1().ResourceQuotas("default").Get(context.Background(), "q", metav1.GetOptions{})
		require.NoError(c, err)
		assert.Equal(c, "3Gi", quota.Status.Used.Name("disk.storageclass.storage.k8s.io/requests.storage", "").String())
	})
}

func TestGarbageCollectionFollowsOwnersOfEveryKind(t *testing.T) {
	scenarios.Run(t, func(c *scenarios.Cluster) {
		owner := ""
		for _, next := range []struct{ version, kind string }{{"v1", "ServiceAccount"}, {"rbac.authorization.k8s.io/v1", "Role"}, {"v1", "ConfigMap"}} {
			c.Apply(documents(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: a, ownerReferences: [%s]}}", next.version, next.kind, owner)))
			object, err := c.Object(strings.ToLower(next.kind) + "/a")
			require.NoError(c, err)
			owner = fmt.Sprintf("{apiVersion: %s, kind: %s, name: a, uid: %s}", next.version, next.kind, object.(metav1.Object).GetUID())
		}
		c.Apply(documents(classOf("mock.csi.io", ""), strings.Replace(claimOf("data", "ReadWriteOnce", "storageClassName: disk"), "name: data", "name: data, ownerReferences: ["+owner+"]", 1)))
		c.Settle()
		assertions.ClaimBound(c, "default/data")
		c.Delete("serviceaccount/a")
		c.Settle()
		assertions.Gone(c, "pvc/data")
	})
}

func TestSearchesOfFittedManifestsRaiseNoFalseAlarm(t *testing.T) {
	for _, name := range []string{"job", "no-class", "node-local-class", "pod-affinity", "static-pv"} {
		t.Run(name, func(t *testing.T) {
			loaded, err := scenarios.Load("testdata/fit/" + name + ".yaml")
			require.NoError(t, err)
			report, err := campaign.Campaign{Subject: withoutShrinking{loaded.Subject()}, Seed: 1, Runs: 16, ReplayAll: true}.Run(t.Context())
			require.NoError(t, err)
			assert.Empty(t, failing(report))
			assert.Empty(t, report.Troubles)
		})
	}
}

// BenchmarkApplication runs 200 pods with a zonal disk each, from their manifests to the summary.
func BenchmarkApplication(b *testing.B) {
	var sets []string
	for i := range 20 {
		set := statefulSetOf(10, "", apartBy(corev1.LabelHostname), "storageClassName: gp3")
		sets = append(sets, strings.ReplaceAll(set, ": db", fmt.Sprintf(": db%d", i)))
	}
	for b.Loop() {
		loaded, err := script.Parse("app.yaml", []byte(documents(sets...)))
		require.NoError(b, err)
		got := ending(b, loaded, script.FitFlags{})
		require.True(b, strings.HasPrefix(got, "PASS"), got)
		require.Equal(b, 200, strings.Count(got, " Running "))
	}
}
