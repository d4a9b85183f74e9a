package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// inVerdictCases moves the test into a copy of the inputs that once got a wrong verdict.
func inVerdictCases(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS("testdata/verdicts")))
	t.Chdir(folder)
}

const (
	lateClass = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: late}, provisioner: mock.csi.io, volumeBindingMode: WaitForFirstConsumer}\n---\n"
	lateClaim = lateClass + "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, " +
		"spec: {storageClassName: late, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}\n---\n"
	podSpec = "containers: [{name: c, image: x, volumeMounts: [{name: d, mountPath: /d}]}], volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]"
)

func podWith(name, fields string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: " + name + "}, spec: {" + fields + podSpec + "}}\n---\n"
}

func TestVerdicts(t *testing.T) {
	inVerdictCases(t)
	onNode := func(node string) string { return "nodeSelector: {kubernetes.io/hostname: " + node + "}, " }
	for _, test := range []struct {
		line, stdin string
		status      int
		says        string
	}{
		{"run app.yaml", "", exitPassed, `\n\nKnown upstream bugs[^\n]*double-publish[^\n]*\nPASS: \d+ steps\n$`},
		{"run app.yaml -v", "", exitPassed, `known bug double-publish, blame: attacher`},
		{"run leak", "", exitPassed, `known bug leak-timeout-restart, blame: provisioner`},
		{"run chart", "", exitPassed, `web +Running`},
		{"run uid.txtar --strict", "", exitFailed, `FAIL: early-success`},
		{"run divider.txtar", "", exitBadInput, `divider.txtar:3: `},
		{"run never.txtar", "", exitBadInput, `never.txtar:3: .*ProvisioningSucceeded`},
		{"run replace-node.txtar", "", exitPassed, `Known upstream bugs.*stale-attachment \(pod/web is stuck\)`},

		{"run typo.yaml", "", exitFailed, `(?s)FAIL: typo.yaml:6: pvc/data can never bind.*did you mean "standard"`},
		{"run -", podWith("web", ""), exitFailed, `(?s)pod/web can never run.*pvc/data does not exist`},
		{"run -", lateClaim + podWith("a", onNode("node-1")) + podWith("b", onNode("node-2")), exitFailed, `(?s)pod/[ab] can never run.*Multi-Attach`},
		{"run -", lateClaim, exitPassed, `(?s)pvc/data is Pending.*Not simulated:\n  the provisioning of PVCs that still wait`},

		// The simulated cluster, not the manifests, may be why these are not ready.
		{"run no-class.yaml --default-class none", "", exitUndecided, `no default StorageClass`},
		{"run -", lateClaim + podWith("web", "") + "{apiVersion: v1, kind: ReplicationController, metadata: {name: a}, spec: {template: {spec: {" + podSpec + "}}}}",
			exitUndecided, `the pods of this ReplicationController would use storage`},
		{"suite - --runs 1 --out=", strings.ReplaceAll(lateClass, "mock.csi.io", "disk.example.com"), exitUndecided, `tested a mock, and not disk.example.com`},
		{"suite app.yaml --runs 1 --out=", "", exitPassed, `the setup's pods`},
		{"run - --nodes 1", lateClaim + podWith("a", "nodeName: a, ") + podWith("b", "nodeName: b, "), exitFailed, `bypasses the scheduler`},
		{"run no-class.yaml --nodes 0", "", exitBadInput, `from 1 to 2000`},
		{"run no-class.yaml --default-class None", "", exitBadInput, `want a provisioner`},
		{"run no-class.yaml --mock nfs.csi.k8s.io", "", exitBadInput, `need no mock of nfs.csi.k8s.io`},
		{"run - --default-class gp3", strings.Replace(lateClaim, "name: late", "name: late, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}", 1),
			exitBadInput, `a default StorageClass already`},
		{"explore generated --zones 2", "", exitBadInput, `only for manifests`},
		{"run leak --nodes 3", "", exitBadInput, `only for manifests`},

		{"run only-custom-resource.yaml", "", exitUndecided, `(?s)Database objects.*nothing was tested`},
		{"run -", lateClass, exitUndecided, `nothing was tested`},
		{"run -", "apply typo.yaml\nsettle\n", exitUndecided, `nothing was tested`},
		{"run -", "apply typo.yaml\nsettle\nexpect phase pvc/data Pending\n", exitPassed, `PASS`},
		{"run dump.json", "", exitUndecided, `can explain a dump but cannot check it`},
		{"run -", "apply dump.json\nsettle\n", exitUndecided, `can explain a dump but cannot check it`},
		{"run no-class.yaml --default-class gp3 --mermaid", "", exitPassed, `Not simulated:\n  the driver ebs.csi.aws.com`},

		{"explore - --runs 3", lateClaim, exitUndecided, `No run exercised a volume`},
		{"explore no-class.yaml --runs 3 --default-class none", "", exitUndecided, `no default StorageClass`},
		{"explore no-class.yaml --runs 6 --out= --nodes 3 --jobs 2", "", exitPassed, `(?s)NodePublishVolume +OK.*Assumed:.*3 nodes`},
		{"explore chart --runs 4 --out=", "", exitPassed, `CreateVolume +OK`},
		{"explore app.yaml --runs 1 --shard 0/3 --out=", "", exitUndecided, `No run was made`},
	} {
		status, stdout, stderr := csisim(test.stdin, strings.Fields(test.line)...)
		assert.Equal(t, test.status, status, "%s\n%s%s", test.line, test.stdin, stderr)
		assert.Regexp(t, test.says, stdout+stderr, test.line)
	}
}

func TestASearchOfStuckManifestsFailsAndLeavesAScript(t *testing.T) {
	inVerdictCases(t)
	status, stdout, _ := csisim("", "explore", "typo.yaml", "--runs", "3", "--out", "found")
	assert.Equal(t, exitFailed, status)
	assert.Contains(t, stdout, `sc/standrd does not exist (did you mean "standard"?)`)
	saved, err := filepath.Glob("found/expectation-*.txtar")
	require.NoError(t, err)
	require.Len(t, saved, 1)
	status, _, stderr := csisim("", "run", saved[0])
	assert.Equal(t, exitFailed, status, stderr)
}

func TestAReportHasItsCoverageAndEachKnownBug(t *testing.T) {
	inVerdictCases(t)
	_, text, _ := csisim("", "explore", "no-class.yaml", "--default-class=gp3", "--runs", "12", "--out=")
	_, data, _ := csisim("", "explore", "no-class.yaml", "--default-class=gp3", "--runs", "12", "--out=", "--json")
	var report struct {
		Verdict      string
		NotSimulated []string
		Judged       map[string]int
		NotChecked   map[string]string
		Findings     []struct{ Bug string }
	}
	require.NoError(t, json.Unmarshal([]byte(data), &report))
	assert.Equal(t, "PASS", report.Verdict)
	assert.Contains(t, report.NotSimulated, "the driver ebs.csi.aws.com, which is replaced by a mock")
	assert.Equal(t, 1, strings.Count(text, "replaced by a mock"))
	assert.Positive(t, report.Judged["volume-leak"])
	assert.NotEmpty(t, report.NotChecked)
	assert.NotContains(t, report.NotChecked, "volume-leak")
	require.NotEmpty(t, report.Findings)
	assert.Equal(t, 1, strings.Count(strings.ToLower(text), "known"), text)
}

func TestAnOutputReplacesOnlyItsOwnUneditedSelf(t *testing.T) {
	log, err := filepath.Abs("../../scenarios/testdata/provisioning.log")
	require.NoError(t, err)
	inVerdictCases(t)
	for _, line := range []string{"run app.yaml --html", "run app.yaml --trace", "repro " + log + " --out", "suite --runs 1 --out= --junit"} {
		run := func(more ...string) int {
			status, _, _ := csisim("", append(strings.Fields(line), more...)...)
			return status
		}
		file := filepath.Join(t.TempDir(), "output")
		require.Equal(t, exitPassed, run(file), line)
		written, err := os.ReadFile(file)
		require.NoError(t, err)
		edited := append([]byte(" "), written...)
		if !strings.HasPrefix(line, "suite") {
			assert.Equal(t, exitPassed, run(file), line)
		}

		require.NoError(t, os.WriteFile(file, edited, 0o666))
		assert.Equal(t, exitBadInput, run(file), line)
		kept, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.Equal(t, edited, kept, line)
		if strings.HasPrefix(line, "run") {
			assert.Equal(t, exitPassed, run(file, "--force"), line)
		}
	}
}

func TestAnInputIsNeverReplaced(t *testing.T) {
	inVerdictCases(t)
	require.NoError(t, os.Symlink("app.yaml", "link"))
	for _, line := range []string{
		"run --html app.yaml app.yaml", "run never.txtar --trace app.yaml", "run never.txtar --trace link", "run chart --html chart/templates/pod.yaml",
		"repro --out app.yaml typo.yaml app.yaml", "serve --kubeconfig app.yaml app.yaml", "suite class.yaml --junit class.yaml",
		"suite --endpoint unix:///nowhere --class class.yaml --junit class.yaml", "run leak --endpoint unix:///nowhere --class chart --trace chart/sc.yaml",
	} {
		status, _, stderr := csisim("", strings.Fields(line+" --force")...)
		assert.Equal(t, exitBadInput, status, line)
		assert.Contains(t, stderr, "is an input of this command", line)
	}
}
