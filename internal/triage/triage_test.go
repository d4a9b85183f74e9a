package triage

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	claimUID = "11111111-2222-4333-8444-555555555555"
	pv       = "pvc-" + claimUID
	onNode   = `for volume "` + pv + `" (UniqueName: "kubernetes.io/csi/disk.example.com^h-1") `
	pending  = `Operation for "{volumeName:kubernetes.io/csi/disk.example.com^h-1 podName: nodeName:}" failed. ` +
		`No retries permitted until 2025-03-02 10:00:08.1 +0000 UTC m=+9.1 (durationBeforeRetry 8s). Error: `
	syncClaim = `error syncing claim "` + claimUID + `": failed to provision volume with StorageClass "disk": `
)

// logOf gives each text a header, ten seconds apart.
func logOf(texts ...string) string {
	var log strings.Builder
	for i, text := range texts {
		fmt.Fprintf(&log, "E0302 10:%02d:%02d.000000       1 connection.go:1] %s\n", i/6, i%6*10, text)
	}
	return log.String()
}

func read(t testing.TB, text string) *Report {
	report, err := Read(strings.NewReader(text))
	require.NoError(t, err)
	return report
}

var lines = []struct {
	text, component string
	operation       Operation
	cause           Cause
	subject         string
	found           bool
}{
	{syncClaim + `rpc error: code = Internal desc = secrets "a" not found`, provisioner, Provision, driverError, "", true},
	{syncClaim + `rpc error: code = DeadlineExceeded desc = context deadline exceeded`, provisioner, Provision, driverTimeout, "", false},
	{syncClaim + `rpc error: code = Aborted desc = an operation on v already exists`, provisioner, Provision, driverBusy, "", false},
	{syncClaim + `rpc error: code = Unavailable desc = connection error: desc = "transport: Error while dialing: dial unix /a: connect: no"`, provisioner, Provision, driverUnreachable, "", false},
	{syncClaim + `rpc error: code = Unavailable desc = connection error: desc = "transport: Error while dialing: dial tcp a:1: no"`, provisioner, Provision, driverError, "", true},
	{syncClaim + `rpc error: code = Inter`, provisioner, Provision, "empty error", "", false},
	{syncClaim + `error getting secret login in namespace ops: secrets "login" not found`, provisioner, Provision, NoSecret, "ops/login", true},
	{syncClaim + `error getting handle for DataSource Type VolumeSnapshot by Name b: snapshot b is not Ready`, provisioner, Provision, SourceNotReady, "b", false},
	{`kubernetes.io/csi: attacher.Attach failed: node "a" has no NodeID annotation`, controllerManager, Attach, NotOnNode, "a", true},
	{`kubernetes.io/csi: mounter.SetUpAt failed: rpc error: code = Internal desc = no`, kubelet, Mount, driverError, "", true},
	{syncClaim + `claim **Selector** is not supported`, provisioner, Provision, Selector, "", true},
	{`Could not read the login for snapshot s: secrets "a" is forbidden: User "u" cannot get resource "secrets" in API group ""`, "", Work, Forbidden, `get resource "secrets"`, true},
	{`Error attaching volume "v": VolumeInUse: v is taken`, controllerManager, Attach, "disk in use", "", true},
	{pending + `GetDeviceMountPath failed ` + onNode + `on node "a" : path "/a" does not exist`, kubelet, Unstage, plainError, "", true},
	{syncClaim + `something new`, provisioner, Provision, unknown, "", false},
	{`delete "` + pv + `": volume deletion failed: persistentvolume ` + pv + ` is still attached to node a.b`, provisioner, Delete, StillAttached, "a.b", true},
	{`Error processing "csi-1": failed to detach: persistentvolume "v" not found`, attacher, Detach, NoVolume, "v", true},
	{`"Error processing" VolumeAttachment="csi-1" err="failed to detach: rpc error: code = Internal desc = failed to attach: x"`, attacher, Detach, driverError, "", true},
	{`Error processing "csi-1": failed to attach: CSINode a does not contain driver d`, attacher, Attach, NotOnNode, "a", true},
	{`Error processing "csi-1": failed to detach: could not mark as detached: rpc error: code = Unknown desc = etcdserver: no leader`, attacher, Detach, apiError, "", false},
	{`Error syncing PVC: can't patch status of PVC a/b with persistentvolumeclaims "b" is forbidden: User "u" cannot patch resource "persistentvolumeclaims/status" in API group ""`,
		resizer, Resize, Forbidden, `patch resource "persistentvolumeclaims/status"`, true},
	{`could not sync content "c": failed to take snapshot of the volume 1: "rpc error: code = Internal desc = full"`, snapshotter, Snapshot, driverError, "", true},
	{`could not sync content "c": failed to delete snapshot "c", err: failed to delete snapshot content c: "rpc error: code = Internal desc = no"`, snapshotter, DeleteSnapshot, driverError, "", true},
	{`checkAndUpdateSnapshotClass failed to setDefaultClass cannot find default snapshot class`, snapshotController, Snapshot, NoDefaultClass, "", true},
	{pending + `MountVolume.MountDevice failed ` + onNode + `pod "web" (UID: "u") : kubernetes.io/csi: attacher.MountDevice failed to create newCsiDriverClient: driver name d not found in the list of registered CSI drivers`,
		kubelet, Stage, NotRegistered, "d", true},
	{pending + strconv.Quote(`MountVolume.SetUp failed `+onNode+`pod "web" (UID: "u") : rpc error: code = Internal desc = exit status 32`), kubelet, Mount, driverError, "", true},
	{pending + `MountVolume.Setup failed while expanding volume ` + onNode + `: rpc error: code = Internal desc = no`, kubelet, ResizeOnNode, driverError, "", true},
	{pending + `GetDeviceMountRefs check failed ` + onNode + `on node "a" : the device mount path "/a" is still mounted by other references [/b]`, kubelet, Unstage, "other mounts", "", true},
	{`"Unable to attach or mount volumes for pod; skipping pod" err="unmounted volumes=[a], unattached volumes=[a]: timed out waiting for the condition" pod="a/b"`, kubelet, Mount, mountTimeout, "", false},
	{`Multi-Attach error ` + onNode + `from node "b" Volume is already exclusively attached to node a and can't be attached to another`, controllerManager, Attach, MultiAttach, "", false},
	{pending + `DetachVolume.Detach failed ` + onNode + `on node "a" : rpc error: code = NotFound desc = no such machine`, controllerManager, Detach, driverError, "", true},
	{pending + `MountVolume.WaitForAttach failed ` + onNode + `: volumeattachments "a" is forbidden: User "system:node:a" cannot get resource "volumeattachments": no relationship found between node 'a' and this object`,
		kubelet, Mount, "not for this node", "", false},
	{`Still connecting to unix:///csi/csi.sock`, "", Connect, "no socket", "", false},
	{`f.go:1: Failed to watch *v1.CSINode: failed to list *v1.CSINode: the server could not find the requested resource`, "", Watch, "API not served", "", true},
}

func TestEachKindOfLine(t *testing.T) {
	for _, line := range lines {
		for _, text := range []string{logOf(line.text), line.text} {
			report := read(t, text)
			require.Len(t, report.Failures, 1, text)
			f := report.Failures[0]
			explanation, found := report.Explain()
			assert.Equal(t, fmt.Sprint(line.component, line.operation, line.cause, line.subject, line.found),
				fmt.Sprint(f.Component, f.Operation, f.Cause, f.Subject, found), text)
			assert.Equal(t, !found, strings.HasPrefix(explanation, "Cannot tell"), explanation)
		}
	}
}

func eachLine(log string, change func(header, text string) string) string {
	var out strings.Builder
	for line := range strings.Lines(log) {
		header, text, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "] ")
		out.WriteString(change(header+"] ", text) + "\n")
	}
	return out.String()
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func stampOf(header string) string { return "2025-03-02T" + header[6:21] + "Z" }

func wrap(width int, atSpace bool, frame string) func(header, text string) string {
	return func(header, text string) string {
		var pieces []string
		for text = header + text; len(text) > width; {
			at := width
			if atSpace {
				at = strings.LastIndex(text[:width], " ") + 1
			}
			pieces, text = append(pieces, fmt.Sprintf(frame, strings.TrimRight(text[:at], " "))), text[at:]
		}
		return strings.Join(append(pieces, fmt.Sprintf(frame, text)), "\n")
	}
}

func TestEveryFormTellsTheSameStory(t *testing.T) {
	const message = `the disk "h-1" is held by another machine, which has not answered for a long time`
	line := pending + `MountVolume.MountDevice failed ` + onNode + `pod "web" (UID: "u") : rpc error: code = Internal desc = ` + message
	log := logOf(line, line, line)
	forms := map[string]string{"plain": log, "carriage returns": strings.ReplaceAll(log, "\n", "\r")}
	for name, change := range map[string]func(header, text string) string{
		"journald": func(h, s string) string { return "Mar 02 10:00:00 worker-a k3s[900]: " + h + s },
		"grep":     func(h, s string) string { return "./kubelet.log:12:" + h + s },
		"k0s": func(h, s string) string {
			return `time="2025-03-02 10:00:00" level=info msg=` + quote(h+s) + " component=kubelet"
		},
		"remarks":    func(h, s string) string { return "$ journalctl -u kubelet\n```\n" + h + s + "\n```\nThen it says:" },
		"log viewer": func(h, s string) string { return "ERROR " + stampOf(h) + " " + s },
		"quotation":  func(h, s string) string { return "> " + h + s },
		"terminal":   wrap(97, false, "%s"),
		"editor":     wrap(110, true, "%s"),
		"k9s":        wrap(97, false, "│ %-97s │"),
		"Docker": func(h, s string) string {
			return `{"log":` + quote(h+s+"\n") + `,"stream":"stderr","time":"2025-01-01T00:00:00Z"}`
		},
		"Fluent": func(h, s string) string {
			return `{"log":` + quote(h+s) + `,"stream":"stderr","time":"2025-01-01T00:00:00Z"}`
		},
		"Fluent Bit": func(h, s string) string {
			return `{"log":` + quote(h+s) + `,"stream":"stderr","_p":"F","kubernetes":{"container_name":"c"}}`
		},
		"journal as JSON": func(h, s string) string { return `{"MESSAGE":` + quote(h+s) + `}` },
		"Loki":            func(h, s string) string { return `{"labels":{},"line":` + quote(h+s) + `}` },
		"Loki's API": func(h, s string) string {
			return `{"status":"success","data":{"result":[{"stream":{"a":"b"},"values":[["1740909600000000000",` + quote(h+s) + `]]}]}}`
		},
		"Stackdriver": func(h, s string) string {
			return `{"textPayload":` + quote(h+s) + `,"timestamp":"2025-01-01T00:00:00Z"}`
		},
		"Stackdriver, indented": func(h, s string) string {
			return "  {\n    \"jsonPayload\": {\n      \"message\": " + quote(s) + "\n    },\n    \"timestamp\": \"" + stampOf(h) + "\"\n  },"
		},
	} {
		forms[name] = eachLine(log, change)
	}
	for name, text := range forms {
		report := read(t, text)
		require.Len(t, report.Failures, 1, name)
		f := report.Failures[0]
		assert.Equal(t, Objects{UID: claimUID, Volume: pv, Handle: "h-1", Pod: "web", Driver: "disk.example.com"}, f.Objects, name)
		assert.Equal(t, Diagnosis{Cause: driverError, Code: "Internal", Message: message}, f.Diagnosis, name)
		assert.Equal(t, [3]int{3, 5, 20}, [3]int{f.Seen, f.Count, int(f.Span() / time.Second)}, name)
	}
}

func TestOneAttemptCountsOnceHoweverManyLinesItHas(t *testing.T) {
	const answer = `rpc error: code = Internal desc = full`
	attempt := []string{
		`GRPC call: /csi.v1.Controller/CreateVolume`, `GRPC request: {}`, `GRPC response: {}`, `GRPC error: ` + answer, syncClaim + answer,
		`"Event occurred" object="shop/data" kind="PersistentVolumeClaim" reason="ProvisioningFailed" message=` +
			strconv.Quote(`failed to provision volume with StorageClass "disk": `+answer),
	}
	report := read(t, logOf(slices.Concat(attempt, attempt)...))
	require.Len(t, report.Failures, 1)
	assert.Equal(t, 2, report.Failures[0].Count)
	assert.Equal(t, Objects{Claim: "shop/data", UID: claimUID, Class: "disk"}, report.Failures[0].Objects)
}

func TestTheCauseComesBeforeWhatFollowsFromIt(t *testing.T) {
	const (
		timeout = `Unable to attach or mount volumes for pod "a": unmounted volumes=[a]: timed out waiting for the condition`
		noCRD   = `f.go:1: failed to list *v1.VolumeSnapshotClass: the server could not find the requested resource`
		busy    = syncClaim + `rpc error: code = Aborted desc = pending`
		full    = syncClaim + `rpc error: code = Internal desc = full`
		config  = `MountVolume.SetUp failed for volume "c" (UniqueName: "kubernetes.io/configmap/u-c") pod "a" (UID: "u") : configmap "c" not found`
	)
	for want, texts := range map[Cause][]string{
		driverError:  {full, busy, busy, timeout, timeout, timeout},
		driverBusy:   {noCRD, noCRD, busy},
		mountTimeout: {noCRD, noCRD, config, config, timeout},
	} {
		assert.Equal(t, want, read(t, logOf(texts...)).Failures[0].Cause)
	}
}

func TestAFailureThatPassesIsNoCause(t *testing.T) {
	failure, success := `Error processing "csi-1": failed to attach: rpc error: code = Internal desc = no`, `Attached "csi-1"`
	passes := strings.SplitAfter(logOf(failure, success), "\n")
	for log, wantFound := range map[string]bool{
		logOf(failure, success): false, passes[1] + passes[0]: false,
		logOf(success, failure): true, logOf(failure, `Attached "csi-2"`): true, logOf(failure, `Detached "csi-1"`): true,
	} {
		text, found := read(t, log).Explain()
		assert.Equal(t, wantFound, found, log)
		assert.Equal(t, !wantFound, strings.Contains(text, "then it succeeds"), text)
	}
	text, _ := read(t, logOf(failure, failure, failure, success)).Explain()
	assert.Regexp(t, "(?s)^Cause: the attacher at first cannot attach.*3 times in this text, over 20s; then it succeeds", text)
}

func TestARoutineFailureIsNoCause(t *testing.T) {
	const unreported = `Volume has not been added to the list of VolumesInUse in the node's volume status ` + onNode
	for log, want := range map[string]string{
		logOf(`delete "v": failed to delete persistentvolume: persistentvolumes "v" not found`): "beyond what is routine",
		logOf(pending + unreported):                                   "beyond what is routine",
		logOf(strings.Replace(pending, "8s", "2m2s", 1) + unreported): "The text shows only that the kubelet cannot mount",
	} {
		text, found := read(t, log).Explain()
		assert.False(t, found)
		assert.Contains(t, text, want)
	}
}

func TestAnErrorKeepsTheOutputOfItsCommand(t *testing.T) {
	for _, prefix := range []string{"", "Mar  2 10:00:00 worker-a kubelet[900]: ", "2025-03-02T10:00:00Z "} {
		report := read(t, prefix+logOf("MountVolume.SetUp failed "+onNode+": rpc error: code = Internal desc = mount failed: exit status 32")+
			prefix+"Mounting command: mount\n"+prefix+"Output: mount.nfs: access denied\nIt never works.\n")
		require.Len(t, report.Failures, 1)
		assert.Equal(t, "mount failed: exit status 32 Mounting command: mount Output: mount.nfs: access denied", report.Failures[0].Message)
	}
}

func TestADriversOwnLog(t *testing.T) {
	const answer = "GRPC error: rpc error: code = Internal desc = no"
	assert.Equal(t, Stage, read(t, logOf("ID: 1 Req-ID: a GRPC call: /csi.v1.Node/NodeStageVolume", "ID: 1 Req-ID: a "+answer)).Failures[0].Operation)
	// Of two open calls, either may have failed.
	assert.Equal(t, Call, read(t, logOf("GRPC call: /csi.v1.Node/NodeStageVolume", "GRPC call: /csi.v1.Node/NodeGetVolumeStats", answer)).Failures[0].Operation)
}

func TestCredentialsAreStripped(t *testing.T) {
	text, _ := read(t, logOf(`GRPC request: {"parameters":{"password":"hunter2abc"}}`,
		syncClaim+"rpc error: code = Internal desc = hunter2abc is wrong, as is -o password=letmein99", "no login with token=abcdef123")).Explain()
	assert.Contains(t, text, "***stripped*** is wrong")
	assert.NotRegexp(t, "hunter2|letmein|abcdef", text)
}

func TestIsLogLine(t *testing.T) {
	for line, want := range map[string]bool{
		logOf("a"): true, "Mar 02 10:00:00 a kubelet[1]: " + logOf("a"): true, `{"log":"a","severity":"INFO"}`: true,
		"controller.go:12] a": true, syncClaim: true,
		"  Warning  FailedMount  1s  kubelet  MountVolume.SetUp failed for volume \"a\" : no": false,
		"    message: 'rpc error: code = Internal desc = no'":                                 false,
		`{"kind":"Event","message":"a"}`:                                                      false,
		"$ kubectl logs a":                                                                    false, "": false,
	} {
		assert.Equal(t, want, IsLogLine(strings.TrimSuffix(line, "\n")), line)
	}
}

func FuzzRead(f *testing.F) {
	for _, line := range lines {
		f.Add(logOf(line.text))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if report, err := Read(strings.NewReader(text)); err == nil {
			explanation, _ := report.Explain()
			require.NotContains(t, explanation, "\x1b")
		}
	})
}

func TestALineThatIsCutShortIsNoFailureOfItsOwn(t *testing.T) {
	report := read(t, logOf(syncClaim+`rpc error: code = Internal desc = full`, syncClaim+`rpc error: c`))
	require.Len(t, report.Failures, 1)
	assert.Equal(t, driverError, report.Failures[0].Cause)
}

func TestAnAttachmentThatIsAlreadyAttachedHasRecovered(t *testing.T) {
	name := `"csi-` + strings.Repeat("a1", 32) + `"`
	text, causeFound := read(t, logOf(
		`Error processing `+name+`: failed to attach: rpc error: code = Unknown desc = no`, name+` is already attached`)).Explain()
	assert.False(t, causeFound)
	assert.Contains(t, text, "What fails in this text succeeds later.")
}

func TestAPVThatIsShownIsNotCalledGone(t *testing.T) {
	report := read(t, logOf(`Error processing "csi-1": failed to attach: persistentvolume "v" not found`))
	report.NoteObjects([]runtime.Object{&corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "v"}, Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
	}})
	text, causeFound := report.Explain()
	assert.False(t, causeFound)
	assert.Contains(t, text, "although the text shows that PV")
}

func TestAClaimThatIsProvisionedLaterHasRecovered(t *testing.T) {
	report := read(t, logOf(syncClaim+`rpc error: code = Internal desc = no`, `provision "a/b" class "disk": volume "`+pv+`" provisioned`))
	require.Len(t, report.Failures, 1)
	assert.True(t, report.Failures[0].Recovered)
}

func TestAnUnknownErrorIsTheCauseIfItIsWhole(t *testing.T) {
	for text, whole := range map[string]bool{"the array is asleep": true, "the array says: ...": false, "the array failed with": false} {
		_, causeFound := read(t, logOf(syncClaim+text, syncClaim+text)).Explain()
		assert.Equal(t, whole, causeFound, text)
	}
	_, causeFound := read(t, logOf(syncClaim+"the array is as")).Explain()
	assert.False(t, causeFound, "the last line may be cut off")
}

func TestANameThatIsWrappedAtAHyphenIsJoined(t *testing.T) {
	whole := logOf(`error syncing claim "` + claimUID + `": claim Selector is not supported`)
	at := strings.Index(whole, "-4333") + 1
	report := read(t, whole[:at]+"\n"+whole[at:])
	require.Len(t, report.Failures, 1)
	assert.Equal(t, claimUID, report.Failures[0].UID)
}

func TestAnErrorOfNoKnownOperationIsNoCause(t *testing.T) {
	text, causeFound := read(t, logOf(`failed to get volume stats: lstat /a: no such file or directory`)).Explain()
	assert.False(t, causeFound)
	assert.Contains(t, text, "Errors that csisim does not interpret:\n  failed to get volume stats")
}
