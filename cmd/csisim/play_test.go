package main

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/repl"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/sim/trace"
)

const (
	playClaim = `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: standard}, provisioner: mock.csi.io, mountOptions: [ro]}
---
# The claim.
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {storageClassName: standard, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
`
	playPod = `{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {
  containers: [{name: app, image: busybox, volumeMounts: [{name: data, mountPath: /data}]}],
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}
`
	playSecret = "{apiVersion: v1, kind: Secret, metadata: {name: login, annotations: {copy: hunter2}}, stringData: {password: hunter2}}\n"
)

func inFolderWith(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, text := range files {
		require.NoError(t, os.WriteFile(name, []byte(text), 0o644))
	}
}

func playedFile(t *testing.T, name string) string {
	text, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(text)
}

func startSession(t *testing.T, name string) *repl.Session {
	loaded, err := script.Load(name)
	require.NoError(t, err)
	session, _, err := repl.NewSession(loaded, "")
	require.NoError(t, err)
	return session
}

// typeLines gives the story and the trace of the last line.
func typeLines(t *testing.T, session *repl.Session, lines ...string) (story, steps string) {
	t.Helper()
	var result cluster.Result
	for _, line := range lines {
		story, result = session.Do(t.Context(), line)
		require.NoError(t, verdict(result), line)
	}
	return story, traceLines(t, result.Trace)
}

func traceLines(t *testing.T, steps trace.Trace) string {
	var text strings.Builder
	require.NoError(t, steps.WriteJSON(&text))
	return text.String()
}

func assertReplays(t *testing.T, file, steps string) {
	t.Helper()
	status, _, stderr := csisim("", "run", file, "--trace", "run.jsonl")
	require.Equal(t, exitPassed, status, stderr)
	assert.True(t, strings.HasPrefix(playedFile(t, "run.jsonl"), steps), "the saved script has another trace")
}

func TestPlayFollowsAScriptAndDepartsFromIt(t *testing.T) {
	inFolderWith(t, nil)
	status, stdout, stderr := csisim("next 3\n1\nskip\nlist\nundo 2\ncontinue\nfindings\nquit\nnot read\n", "play", "leak")
	require.Equal(t, exitPassed, status, stderr)
	assert.Regexp(t, `(?s)^The provisioner dies.*next: hold provisioner create pv\n.*> settle\n.*The disk exists.*`+
		`1  provisioner create pv/pvc-\w{8}  \(held\)\nnext: crash provisioner\n.*provisioner +create pv/.*=> +\d+  delete pvc/data\n.*`+
		`undone: skip crash provisioner\nundone: step provisioner create pv/pvc-\w{8}\n.*The script is over.*So far: no findings.*volume-leak`, stdout)
	assert.Equal(t, 1, strings.Count(stdout, "CreateVolume volume/"), "only the new part of the story is told")
}

func TestPlayGoesOnAfterErrorsAndTellsOfThem(t *testing.T) {
	inFolderWith(t, map[string]string{"claim.yaml": playClaim, "kept": "mine"})
	status, stdout, stderr := csisim("expect bound data\nsetle\n99\nundo\nnext\napply none\nsave kept\nget pvc -o json\nget pvc\n", "play", "claim.yaml")
	assert.Equal(t, exitFailed, status)
	assert.Regexp(t, `(?s)^stdin:1: FAIL: pvc/data is Pending.*stdin:2: .*"settle".*stdin:3: .*numbered from 1.*stdin:4: there is nothing to undo\n`+
		`stdin:5: there is no script.*stdin:6: no file "none".*stdin:7: kept exists.*stdin:8: .*wide or yaml.*8 of 9 lines failed`, stderr)
	assert.Regexp(t, `(?m)^data +Pending`, stdout)
	assert.Equal(t, "mine", playedFile(t, "kept"))

	status, _, stderr = csisim("crash nobody\nsave kept --force\n", "play", "claim.yaml")
	assert.Equal(t, exitBadInput, status, stderr)
	assert.Contains(t, playedFile(t, "kept"), "apply --fit manifests.yaml")
}

func TestAFailedOrUndoneCommandLeavesNoTrace(t *testing.T) {
	inFolderWith(t, map[string]string{"claim.yaml": playClaim})
	session := startSession(t, "claim.yaml")
	_, before := typeLines(t, session, "steps")
	_, result := session.Do(t.Context(), "wait pvc/data --for=delete --timeout 1s")
	assert.NotEmpty(t, result.Failures)
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	_, result = session.Do(interrupted, "settle")
	assert.ErrorContains(t, result.Undecided, "interrupted")
	assert.False(t, session.Unsaved())

	_, after := typeLines(t, session, "2", "settle", "get pv")
	assert.NotEqual(t, before, after)
	assert.True(t, session.Unsaved())
	_, after = typeLines(t, session, "undo 2")
	assert.Equal(t, before, after)
	assert.False(t, session.Unsaved())
}

func TestASavedSessionReplaysToTheSameTrace(t *testing.T) {
	other := strings.NewReplacer("mock.csi.io", "example.com/disks", "{name: data}", "{name: data, namespace: shop}", "standard", "other")
	secret := strings.Replace(playSecret, ", annotations: {copy: hunter2}", "", 1)
	inFolderWith(t, map[string]string{"bare.yaml": other.Replace(playClaim) + "---\n" + secret, "claim.yaml": playClaim})
	session := startSession(t, "bare.yaml")
	typeLines(t, session, "take 4", "# Another claim.", "apply -f claim.yaml", "patch secret login -p '{stringData: {password: swordfish}}'")
	// The session has read the file, and keeps both versions apart.
	require.NoError(t, os.WriteFile("claim.yaml", []byte(playPod), 0o644))
	story, steps := typeLines(t, session, "apply claim.yaml", "get pvc -A", "delete --force -f claim.yaml", "save saved.txtar")
	assert.NotContains(t, story, "differs")
	assert.False(t, session.Unsaved())

	require.NoError(t, os.Remove("claim.yaml"))
	assertReplays(t, "saved.txtar", steps)
	saved := playedFile(t, "saved.txtar")
	assert.Regexp(t, `(?m)^step \S+ watch \S+$`, saved)
	assert.Contains(t, saved, playClaim)
	assert.NotRegexp(t, "hunter2|swordfish", saved)

	story, _ = typeLines(t, session, "hold attacher patch pv", "save saved.txtar")
	assert.Contains(t, story, "never fired")
}

func TestNoSecretIsSaved(t *testing.T) {
	inFolderWith(t, map[string]string{
		"own.txtar":  "apply own.yaml\n-- own.yaml --\n" + playSecret,
		"other.yaml": strings.NewReplacer("login", "other", "hunter2", "swordfish").Replace(playSecret),
	})
	status, stdout, stderr := csisim("next\napply other.yaml\nget secret -o yaml\ndescribe secret\nsave saved\n", "play", "own.txtar")
	require.Equal(t, exitPassed, status, stderr)
	assert.Contains(t, stdout, "password:  7 bytes")
	assert.NotRegexp(t, "hunter2|swordfish|aHVudGVyMg", stdout)
	assert.NotRegexp(t, "hunter2|swordfish", playedFile(t, "saved"))
}

// Words and columns follow what kubectl prints from csisim serve.
func TestGetAndDescribe(t *testing.T) {
	inFolderWith(t, map[string]string{"all.yaml": playClaim + "---\n" + playPod})
	session := startSession(t, "all.yaml")
	typeLines(t, session, "settle", "delete pvc/data", "annotate node/node-1 'note=\x1b[2J\tx'")
	for line, wanted := range map[string][]string{
		"get pod":            {"NAME   READY   STATUS    RESTARTS   AGE\nweb    1/1     Running   0          "},
		"get pod web -owide": {"IP       NODE     NOMINATED NODE", "<none>   node-1   <none>"},
		"get pvc,sc -A":      {"\ndefault     persistentvolumeclaim/data   Terminating   pvc-", "\n\nNAME  ", "\nstorageclass.storage.k8s.io/standard   mock.csi.io"},
		"get pvc -o yaml":    {"apiVersion: v1\nkind: PersistentVolumeClaim\n", "  phase: Bound"},
		"get pod/no pv/no":   {`Error from server (NotFound): pods "no" not found`, `persistentvolumes "no" not found`},
		"why pvc/data":       {"pod/web"},
		"get pod -n other":   {"No resources found in other namespace."},
		"describe pvc data": {
			"Status:        Terminating (lasts ", "Finalizers:    [kubernetes.io/pvc-protection]\n", "Used By:       web\nEvents:\n  Type    Reason  ",
			"  Normal  ProvisioningSucceeded  ",
		},
		"describe pv": {"Claim:           default/data\nReclaim Policy:  Delete\nAccess Modes:    RWO\n", "    VolumeHandle:      vol-", "Events:                <none>"},
		"describe sc": {"AllowVolumeExpansion:  <unset>\nMountOptions:\n  ro\nReclaimPolicy:      Delete\n"},
		"describe va": {"API Version:  storage.k8s.io/v1\n", "  Node Name:  node-1\n  Source:\n    Persistent Volume Name:  pvc-", "Status:\n  Attached:  true\n"},
		"describe pod/web": {
			"      /data from data (rw)\n", "  PodScheduled                True\n", "    ClaimName:   data\n", "  Normal   SuccessfulAttachVolume  ",
		},
		"describe node/node-1": {`note: \x1b[2J\tx`, "  Ready   True    ", "Volumes In Use:       kubernetes.io/csi/mock.csi.io^vol-"},
	} {
		story, _ := typeLines(t, session, line)
		for _, part := range wanted {
			assert.Contains(t, story, part, line)
		}
	}
}

func TestPlayCannotSteerTheTerminal(t *testing.T) {
	inFolderWith(t, map[string]string{"s.txtar": "# \x1b[2J\nannotate node/node-1 'a=\x1b[2J'\n"})
	_, stdout, stderr := csisim("list\nnext\nhistory\ncrash '\x1b[2J'\nexpect field node/node-1 .metadata.annotations.a b\nundo\n", "play", "s.txtar")
	assert.Contains(t, stdout, `\x1b[2J`)
	assert.NotContains(t, stdout+stderr, "\x1b")
}

func TestCompletion(t *testing.T) {
	inFolderWith(t, map[string]string{"close.yaml": "", "cl\x1b[2J": ""})
	session := startSession(t, "leak")
	typeLines(t, session, "next 2")
	for line, wanted := range map[string]string{
		"se": "settle", "help un": "uncordon undo until", "hold --t": "--times", "hold --skip 1 pv-": "pv-protection",
		"fail provisioner CreateV": "CreateVolume", "step binder watch pvc/": "pvc/data", "get pvc d": "data", "describe sc/": "sc/standard",
		"get -o ": "wide yaml", "apply cl": "claim.yaml close.yaml", "delete -f cla": "claim.yaml", "expect bo": "bound", "expect bound ": "data",
		"node st": "start stop", "node stop ": "node-1 node-2", "crash kubelet": "kubelet@node-1 kubelet@node-2", "settle ": "",
	} {
		assert.Equal(t, wanted, strings.Join(session.Complete(line), " "), line)
	}
}
