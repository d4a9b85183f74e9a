package stage

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/repro/apply"
	"github.com/csisim/csisim/internal/terminal"
	"github.com/csisim/csisim/internal/triage"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// stageable lists, for each cause that is no injected fault, the operations in which it can be brought about.
var stageable = map[triage.Cause][]triage.Operation{
	triage.NotRegistered: {triage.Stage, triage.Mount, triage.Unmount, triage.Unstage},
	triage.NoCSINode:     {triage.Provision, triage.Attach}, triage.NotOnNode: {triage.Provision, triage.Attach},
	triage.NoVolume: {triage.Attach, triage.Detach}, triage.VolumeTerminating: {triage.Attach},
	triage.StillAttached: {triage.Delete}, triage.MultiAttach: {triage.Attach}, triage.ForcedDetach: {triage.Detach},
	triage.NoAttacher: {triage.Attach, triage.Detach},

	triage.NoTopology: {triage.Provision}, triage.NoClass: {triage.Provision}, triage.Selector: {triage.Provision},
	triage.NoSource: {triage.Provision}, triage.SourceNotReady: {triage.Provision}, triage.SourceTooLarge: {triage.Provision},
	triage.NoProvisioner: {triage.Provision},

	triage.NoSnapshotClass: {triage.Snapshot}, triage.NoDefaultClass: {triage.Snapshot}, triage.NoClaim: {triage.Snapshot},
	triage.ClaimNotBound: {triage.Snapshot},
}

// secretRoles has the word by which a StorageClass names the Secret of an operation.
var secretRoles = map[triage.Operation]string{
	triage.Provision: "provisioner", triage.Attach: "controller-publish", triage.Detach: "controller-publish",
	triage.Stage: "node-stage", triage.Mount: "node-publish", triage.Resize: "controller-expand", triage.ResizeOnNode: "node-expand",
}

var refusedWrite = regexp.MustCompile(`^(create|update|patch|delete) resource "(\w+)(/status)?"$`)

// operationOf is the operation in which a failure is staged.
func operationOf(f triage.Failure) triage.Operation {
	if f.Operation == triage.SyncSnapshot {
		return triage.Snapshot
	}
	return f.Operation
}

func canStage(f triage.Failure) bool {
	switch operation := operationOf(f); {
	case !slices.Contains(lifeOrder, operation):
		return false
	case f.Code != "":
		return slices.Contains(sim.FaultCodes(trace.CSIRequest), f.Code)
	case f.Cause == triage.NoSecret:
		return secretRoles[operation] != ""
	case f.Cause == triage.Forbidden:
		return refusedWrite.MatchString(f.Subject) && !onNode(operation)
	default:
		return slices.Contains(stageable[f.Cause], operation)
	}
}

// caller is the process that makes an operation's CSI call.
func (v *volume) caller(operation triage.Operation) string {
	switch operation {
	case triage.Provision, triage.Delete:
		return string(names.Provisioner)
	case triage.Attach, triage.Detach:
		return string(names.Attacher)
	case triage.Resize, triage.Modify:
		return string(names.Resizer)
	case triage.Snapshot, triage.DeleteSnapshot:
		return string(names.Snapshotter)
	}
	return names.Process{Role: names.Kubelet, Node: v.node}.String()
}

func (v *volume) secretOf(f triage.Failure) metav1.ObjectMeta {
	namespace, name := split(f.Subject)
	return metav1.ObjectMeta{Namespace: cmp.Or(namespace, v.namespace), Name: cmp.Or(name, "unnamed")}
}

// configure changes the volume's objects, before any is created, as a failure needs them.
func (v *volume) configure(f triage.Failure) {
	switch f.Cause {
	case triage.NoSecret:
		secret, key := v.secretOf(f), "csi.storage.k8s.io/"+secretRoles[f.Operation]+"-secret-"
		v.class.Parameters[key+"name"], v.class.Parameters[key+"namespace"] = secret.Name, secret.Namespace
		if f.Operation == triage.Detach {
			v.secrets = append(v.secrets, secret)
		}
	case triage.NoCSINode, triage.NotOnNode:
		if f.Operation == triage.Provision {
			v.class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
		}
	case triage.NoTopology, triage.MultiAttach, triage.VolumeTerminating:
		v.class.VolumeBindingMode = nil
	case triage.NoClass:
		v.class.Name, v.done["class"] = apply.ValidOr(f.Subject, v.class.Name), true
	case triage.Selector:
		if v.spec.Selector == nil {
			v.spec.Selector = apply.SomeSelector()
			v.assume("what the selector of %s selects", v.ref("pvc", v.claim))
		}
	case triage.NoSource, triage.SourceNotReady, triage.SourceTooLarge:
		v.restoreFrom(f.Subject)
		v.done["source"] = f.Cause == triage.NoSource
	case triage.NoSnapshotClass:
		v.snapshotClass.Name, v.done["snapshot class"] = apply.ValidOr(f.Subject, v.snapshotClass.Name), true
	case triage.NoDefaultClass:
		v.snapshotClass.Name, v.done["snapshot class"] = "", true
	case triage.NoClaim:
		v.claim, v.done["claim"] = apply.ValidOr(f.Subject, v.claim), true
	case triage.ClaimNotBound:
		v.claim, v.done["class"] = apply.ValidOr(f.Subject, v.claim), true
		v.assume("that %s is not bound because its class is missing", v.ref("pvc", v.claim))
	}
}

// bringAbout begins an operation under the cause of its failure. It returns the commands that remove that cause.
func (v *volume) bringAbout(f triage.Failure) (undo [][]string) {
	operation := operationOf(f)
	plugin := names.Process{Role: names.Driver, Node: v.node}.String()
	// stop keeps a sidecar from working, where the log shows only that something waits for it.
	stop := func(process names.Role) {
		v.assume("that the %s is down. The log does not show why it does not act", process)
		v.do("crash", string(process))
		undo = append(undo, []string{"start", string(process)})
	}
	if f.Cause == triage.SourceNotReady || f.Cause == triage.SourceTooLarge {
		v.createClass()
		v.createSource(map[bool]string{true: "1Gi", false: "0"}[f.Cause == triage.SourceTooLarge], func() {
			if f.Cause == triage.SourceNotReady {
				v.assume("that the snapshot is not ready because the driver is slow")
				v.do("driver", v.driver, "--snapshot-delay=24h")
			}
		})
	}
	if f.Cause == triage.StillAttached && !v.done["pod"] {
		v.prepare(triage.Detach)
	}
	v.prepare(operation)
	v.comment = "In the log, " + f.Summary() + "."
	// What fails from here on is retried for ever, so the cluster need not come to rest before the next failure.
	defer func() { v.busy = false }()

	switch {
	case f.Code != "":
		v.inject(f, f.Code, v.caller(operation), operation.Method())
		v.begin(operation)
		v.do("until", v.caller(operation), operation.Method())
		return [][]string{{"release"}}
	case f.Cause == triage.Forbidden:
		write := refusedWrite.FindStringSubmatch(f.Subject)
		v.inject(f, "Forbidden", "*"+cmp.Or(strings.TrimPrefix(f.Component, "snapshot "), v.caller(operation)),
			write[1]+strings.Replace(write[3], "/", "-", 1), write[2])
		undo = [][]string{{"release"}}
	case f.Cause == triage.NoSecret && operation == triage.Detach:
		secret := v.secretOf(f)
		v.do("delete", "secret/"+secret.Namespace+"/"+secret.Name)
	case f.Cause == triage.NotRegistered && (operation == triage.Stage || operation == triage.Mount):
		// The attacher needs the driver to be registered too.
		if !v.done["pod"] {
			v.begin(operation)
			v.do("until", string(names.Attacher), triage.Attach.Method())
		}
		fallthrough
	case f.Cause == triage.NotRegistered, f.Cause == triage.NotOnNode, f.Cause == triage.NoTopology:
		v.do("crash", plugin, "--pod")
		v.do("advance", "1s")
		undo = [][]string{{"start", plugin}}
	case f.Cause == triage.NoCSINode:
		v.do("delete", "csinode/"+v.node)
		undo = [][]string{{"crash", plugin, "--pod"}, {"start", plugin}}
	case f.Cause == triage.VolumeTerminating:
		v.do("delete", "pv/*")
	case f.Cause == triage.NoVolume:
		// No VolumeAttachment is created for a PV that is gone.
		if operation == triage.Attach {
			v.do("crash", string(names.Attacher))
			v.begin(operation)
			v.do("advance", "2s")
		}
		v.assume("that someone deleted the PV and removed its finalizers")
		v.do("delete", "pv/*")
		v.do("patch", "pv/*", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
		if operation == triage.Attach {
			v.do("start", string(names.Attacher))
		}
	case f.Cause == triage.StillAttached, f.Cause == triage.NoAttacher:
		stop(names.Attacher)
	case f.Cause == triage.NoProvisioner:
		stop(names.Provisioner)
	case f.Cause == triage.MultiAttach:
		v.assume("that a pod still uses the volume on the other node")
		other := v.name("pod", "", "other")
		v.addNode("other-node")
		v.applyPod(other, v.claim, "other-node")
		v.do("settle")
		undo = [][]string{{"delete", v.ref("pod", other)}}
	case f.Cause == triage.ForcedDetach:
		v.assume("that %s is down, and its pod is deleted by force", v.node)
		v.do("node", "stop", v.node)
		v.step("delete pod", func() { v.do("delete", v.ref("pod", v.pod), "--force") })
		v.do("advance", "6m")
	}
	v.begin(operation)
	return undo
}

// inject makes a step fail with the log's error, as often as in the log if it later succeeds there.
func (v *volume) inject(f triage.Failure, code string, step ...string) {
	times := 0
	if f.Recovered {
		times = min(f.Count, MaxAttempts)
	}
	message := []rune(terminal.Blank(f.Message))
	const longest = 1000
	v.do(slices.Concat([]string{"fail"}, step,
		[]string{"--code=" + code, "--message=" + string(message[:min(len(message), longest)]), fmt.Sprint("--times=", times)})...)
}
