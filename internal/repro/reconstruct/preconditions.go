package reconstruct

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/repro/apply"
	"github.com/csisim/csisim/internal/triage"
)

// missingKind is a kind of unmet precondition, for which a sidecar fails without calling the driver. No injected
// fault gives such an error, so the script has to put the cluster into that state.
type missingKind string

const (
	noCSINode         missingKind = "no CSINode"
	noPlugin          missingKind = "no plugin on the node"
	noSecret          missingKind = "no Secret"
	noVolume          missingKind = "no PersistentVolume"
	terminatingVolume missingKind = "PersistentVolume is terminating"
)

// missingKinds has the kind for each cause that a script can bring about.
var missingKinds = map[triage.Cause]missingKind{
	triage.NoCSINode: noCSINode, triage.NotOnNode: noPlugin, triage.NoTopology: noPlugin, triage.NoSecret: noSecret,
	triage.NoVolume: noVolume, triage.VolumeTerminating: terminatingVolume,
}

// precondition is something that a sidecar needed and did not find. Name is empty for a plugin that is missing on
// every node.
type precondition struct {
	Kind            missingKind
	Namespace, Name string
}

func (n precondition) ofNode() bool   { return n.Kind == noCSINode || n.Kind == noPlugin }
func (n precondition) ofVolume() bool { return n.Kind == noVolume || n.Kind == terminatingVolume }

// preconditionOf returns the precondition that an error is about. Its Kind is empty if there is none.
func preconditionOf(d triage.Diagnosis) precondition {
	missing := precondition{Kind: missingKinds[d.Cause]}
	// A PV is also not found by a write that comes after its deletion.
	if missing.Kind == "" || missing.ofVolume() && !strings.HasPrefix(d.Message, "failed to attach: ") &&
		!strings.HasPrefix(d.Message, "failed to detach: ") || missing.ofVolume() && strings.Count(d.Message, ": ") > 1 {
		return precondition{}
	}
	name := d.Subject
	if namespace, rest, ok := strings.Cut(name, "/"); ok || missing.Kind == noSecret {
		missing.Namespace, name = validNamespace(namespace), rest
	}
	if d.Cause != triage.NoTopology {
		missing.Name = apply.ValidOr(name, "unnamed")
	}
	return missing
}

// learnPrecondition records what an unmet precondition reveals about the volume's class, or about how its PV was
// deleted.
func (v *volume) learnPrecondition(m *message) {
	switch n := m.Missing; {
	case n.Kind == noSecret && m.Kind == names.PVC:
		v.createSecret = n
	case n.Kind == noSecret && m.Kind == names.VA:
		v.publishSecret = n
	case n.ofNode() && m.Kind == names.PVC:
		v.waitsForPod = v.waitsForPod || n.Name != ""
	case n.ofVolume():
		v.deletedInUse, v.forced = true, v.forced || n.Kind == noVolume
	}
}

func (v *volume) aboutSecrets() string {
	if n := cmp.Or(v.createSecret, v.publishSecret); n.Name != "" {
		return fmt.Sprintf("The class needs the Secret %s/%s, which the log shows to be missing.", n.Namespace, n.Name)
	}
	return ""
}

// inferPreconditions looks ahead through the attempt that starts at a message. Before the attempt, it removes what
// the attempt will find missing, and restores what it will find present.
func (r *reconstruction) inferPreconditions(at int) {
	for i := at; i < len(r.messages); i++ {
		m := &r.messages[i]
		if m.key != r.messages[at].key {
			continue
		} else if r.attemptStart(i) != at {
			return
		}
		for _, n := range slices.Clone(r.missing) {
			if m.showsMet(n) {
				r.restore(at, i, n)
			}
		}
		switch n := m.Missing; {
		case n.ofVolume():
			r.deleteInUse(at, i)
		case slices.Contains(r.missing, n):
		case n.ofNode():
			r.unregister(at, i)
		case n.Kind == noSecret:
			r.removeSecret(at, i)
		}
	}
}

// showsMet reports whether a message proves that a precondition is met.
func (m *message) showsMet(n precondition) bool {
	v, created := m.key.volume, m.Method == createVolume || m.Detail == "ProvisioningSucceeded"
	switch {
	case n.Kind == noSecret:
		return created && v.createSecret == n || m.Kind == names.VA && m.Method != "" && v.publishSecret == n
	case m.Kind == names.VA:
		// A detach proves nothing, because it can take the node id from an annotation.
		return (m.Text == "Found nodeID in CSINode" || m.Method == publish) && (n.Name == "" || n.Name == m.key.node)
	}
	return created && (n.Name == "" || v.waitsForPod)
}

// removeSecret deletes the Secret that message i misses. If nothing has used it before, it is simply not created.
func (r *reconstruction) removeSecret(at, i int) {
	m := &r.messages[i]
	n := m.Missing
	r.missing = append(r.missing, n)
	r.addNamespace(n.Namespace)
	used := r.detaches(i) || slices.ContainsFunc(r.messages[:i], func(earlier message) bool {
		return earlier.key.volume != nil && earlier.showsMet(n)
	})
	isNew := r.once("secret/" + n.Namespace + "/" + n.Name)
	if isNew && used {
		r.add(beforeLog, "", n.secret)
	}
	if used {
		r.do(at, r.because(i, "the Secret is deleted"), "delete",
			"secret/"+strings.TrimPrefix(n.Namespace+"/", "default/")+n.Name)
	}
}

// unregister deletes the CSINode that message i misses, or removes the driver from it.
func (r *reconstruction) unregister(at, i int) {
	n := r.messages[i].Missing
	for _, node := range r.nodesOf(n, r.messages[i].key.volume) {
		switch {
		case n.Kind == noCSINode:
			r.do(at, r.because(i, "the CSINode is gone"), "delete", "csinode/"+node)
		// A new node first has no CSINode, and then one without the driver.
		case slices.Contains(r.missing, precondition{Kind: noCSINode, Name: node}):
			r.add(at, r.because(i, "the CSINode is there, without the driver"), func() record.Command {
				return emptyCSINode(node)
			})
		default:
			r.do(at, r.because(i, "the driver is not registered on "+node), "patch", "csinode/"+node, "--type=merge",
				"-p", `{"spec":{"drivers":[]}}`)
		}
		r.lastAction().waitAfter = true
	}
	r.missing = append(slices.DeleteFunc(r.missing, func(other precondition) bool {
		return other.ofNode() && other.Name == n.Name
	}), n)
}

// restore meets a precondition again. For a node it restarts the plugin, which makes the kubelet register it.
func (r *reconstruction) restore(at, i int, n precondition) {
	r.missing = slices.DeleteFunc(r.missing, func(other precondition) bool { return other == n })
	if n.Kind == noSecret {
		r.add(at, r.because(i, "the Secret is there now"), n.secret)
		return
	}
	for _, node := range r.nodesOf(n, r.messages[i].key.volume) {
		plugin := names.Process{Role: names.Driver, Node: node}.String()
		r.do(at, r.because(i, "the driver registers on "+node), "crash", plugin, "--pod")
		r.do(at, "", "start", plugin)
	}
}

func (r *reconstruction) nodesOf(n precondition, v *volume) []string {
	if n.Name != "" && len(n.Name) < 64 {
		r.addNode(n.Name)
		return []string{n.Name}
	}
	// These are called for their side effect: they add the nodes that the cluster will have.
	r.topology()
	r.someNode(v)
	return r.nodes
}

// deleteInUse deletes a PV that still has a VolumeAttachment.
func (r *reconstruction) deleteInUse(at, i int) {
	m := &r.messages[i]
	v := m.key.volume
	r.ensureClaim(at)
	// The pod must come first, since no VolumeAttachment is created for a PV that is gone.
	if m.Missing.Kind == noVolume && !r.detaches(i) {
		r.startPod(at, r.because(i, "a pod on "+m.key.node+" wants the volume"), v, m.key.node)
	}
	r.deleteVolume(at, i, m.Missing.Kind == noVolume)
}

// deleteVolume deletes the PV of message i. With force it also removes the PV's finalizers.
func (r *reconstruction) deleteVolume(at, i int, force bool) {
	v := r.messages[i].key.volume
	s := r.states[v]
	if !s.volumeDeleted {
		s.volumeDeleted = true
		r.do(at, r.because(i, "someone has deleted the PersistentVolume"), "delete", names.PV)
		r.lastAction().onPVOf = v
	}
	if force && !s.finalizersRemoved {
		s.finalizersRemoved = true
		const patch = `{"metadata":{"finalizers":null}}`
		r.do(at, r.because(i, "its finalizers are gone too"), "patch", names.PV, "--type=merge", "-p", patch)
		r.lastAction().onPVOf = v
	}
}
