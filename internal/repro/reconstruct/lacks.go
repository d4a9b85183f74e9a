package reconstruct

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/record"
)

// lack is a reason for a sidecar to refuse by itself. No fault gives such an error: the cluster must be in that state.
type lack string

const (
	noCSINode   lack = "no CSINode"
	noPlugin    lack = "no plugin on the node"
	noSecret    lack = "no Secret"
	noVolume    lack = "no PersistentVolume"
	dyingVolume lack = "PersistentVolume is terminating"
)

// complaints has the sidecars' words for each lack, with the name of what is lacking.
var complaints = []struct {
	lack    lack
	pattern *regexp.Regexp
}{
	{noCSINode, regexp.MustCompile(`(?:csinodes?(?:\.storage\.k8s\.io)?|CSINode for selected node) "(?P<name>[^"]+)" not found`)},
	{noPlugin, regexp.MustCompile(`CSINode (?P<name>\S+) does not contain driver`)},
	{noPlugin, regexp.MustCompile(`no topology key found (?:on CSINode|for node) (?P<name>[\w.-]+)`)},
	{noPlugin, regexp.MustCompile(`no available topology found`)},
	{noSecret, regexp.MustCompile(`error getting secret (?P<name>\S+) in namespace (?P<namespace>\S+): secrets "[^"]+" not found`)},
	{noSecret, regexp.MustCompile(`failed to load secret "(?P<namespace>[^"/]+)/(?P<name>[^"]+)": secrets "[^"]+" not found`)},
	{noVolume, regexp.MustCompile(`^failed to (?:at|de)tach: persistentvolume "(?P<name>[^"]+)" not found`)},
	{dyingVolume, regexp.MustCompile(`^failed to attach: PersistentVolume "(?P<name>[^"]+)" is marked for deletion`)},
}

// need is what is lacking. A plugin that is lacking on every node has no Name.
type need struct {
	Lack            lack
	Namespace, Name string
}

func (n need) ofNode() bool   { return n.Lack == noCSINode || n.Lack == noPlugin }
func (n need) ofVolume() bool { return n.Lack == noVolume || n.Lack == dyingVolume }

// readLack reports whether an error tells of a lack.
func (m *message) readLack(trouble string) bool {
	for _, complaint := range complaints {
		found := complaint.pattern.FindStringSubmatch(trouble)
		if found == nil {
			continue
		}
		m.Need = need{Lack: complaint.lack}
		if at := complaint.pattern.SubexpIndex("name"); at > 0 {
			m.Need.Name = valid(found[at], "unnamed")
		}
		if at := complaint.pattern.SubexpIndex("namespace"); at > 0 {
			m.Need.Namespace = validNamespace(found[at])
		}
		if m.Need.ofNode() {
			m.Node = m.Need.Name
		} else if m.Need.ofVolume() {
			m.Volume = volumeKey(m.Need.Name)
		}
		return true
	}
	return false
}

// noteLack keeps what the volume's class and its end depend on.
func (v *volume) noteLack(m *message) {
	switch n := m.Need; {
	case n.Lack == noSecret && m.Kind == "pvc":
		v.createSecret = n
	case n.Lack == noSecret && m.Kind == "va":
		v.publishSecret = n
	case n.ofNode() && m.Kind == "pvc":
		v.delayed = v.delayed || n.Name != ""
	case n.ofVolume():
		v.deletedInUse, v.forced = true, v.forced || n.Lack == noVolume
	}
}

func (v *volume) aboutSecrets() string {
	if n := cmp.Or(v.createSecret, v.publishSecret); n.Name != "" {
		return fmt.Sprintf("The class needs the Secret %s/%s, which the log shows to be missing.", n.Namespace, n.Name)
	}
	return ""
}

// followLacks brings about, at the start of an attempt, what the attempt goes on to find.
func (p *plot) followLacks(at int) {
	for i := at; i < len(p.messages); i++ {
		m := &p.messages[i]
		if m.lane != p.messages[at].lane {
			continue
		} else if p.attemptStart(i) != at {
			return
		}
		for _, n := range slices.Clone(p.lacking) {
			if m.has(n) {
				p.supply(at, i, n)
			}
		}
		switch n := m.Need; {
		case n.ofVolume():
			p.deleteInUse(at, i)
		case slices.Contains(p.lacking, n):
		case n.ofNode():
			p.unregister(at, i)
		case n.Lack == noSecret:
			p.withholdSecret(at, i)
		}
	}
}

// has reports whether a message shows that something is there.
func (m *message) has(n need) bool {
	v, created := m.lane.volume, m.Method == createVolume || m.Detail == "ProvisioningSucceeded"
	switch {
	case n.Lack == noSecret:
		return created && v.createSecret == n || m.Kind == "va" && m.Method != "" && v.publishSecret == n
	case m.Kind == "va":
		// A detach can do without, by an annotation.
		return (m.Text == "Found nodeID in CSINode" || m.Method == publish) && (n.Name == "" || n.Name == m.lane.node)
	}
	return created && (n.Name == "" || v.delayed)
}

func (p *plot) withholdSecret(at, i int) {
	m := &p.messages[i]
	n := m.Need
	p.lacking = append(p.lacking, n)
	p.addNamespace(n.Namespace)
	used := p.detaches(i) || slices.ContainsFunc(p.messages[:i], func(earlier message) bool { return earlier.lane.volume != nil && earlier.has(n) })
	if p.once("secret/"+n.Namespace+"/"+n.Name) && used {
		p.add(history, "", n.secret)
	}
	if used {
		p.do(at, p.because(i, "the Secret is deleted"), "delete", "secret/"+strings.TrimPrefix(n.Namespace+"/", "default/")+n.Name)
	}
}

func (p *plot) unregister(at, i int) {
	n := p.messages[i].Need
	for _, node := range p.nodesOf(n, p.messages[i].lane.volume) {
		switch {
		case n.Lack == noCSINode:
			p.do(at, p.because(i, "the CSINode is gone"), "delete", "csinode/"+node)
		// A new node goes from one lack to the other.
		case slices.Contains(p.lacking, need{Lack: noCSINode, Name: node}):
			p.add(at, p.because(i, "the CSINode is there, without the driver"), func() record.Command { return emptyCSINode(node) })
		default:
			p.do(at, p.because(i, "the driver is not registered on "+node), "patch", "csinode/"+node, "--type=merge", "-p", `{"spec":{"drivers":[]}}`)
		}
		p.deeds[len(p.deeds)-1].lingers = true
	}
	p.lacking = append(slices.DeleteFunc(p.lacking, func(other need) bool { return other.ofNode() && other.Name == n.Name }), n)
}

func (p *plot) supply(at, i int, n need) {
	p.lacking = slices.DeleteFunc(p.lacking, func(other need) bool { return other == n })
	if n.Lack == noSecret {
		p.add(at, p.because(i, "the Secret is there now"), n.secret)
		return
	}
	for _, node := range p.nodesOf(n, p.messages[i].lane.volume) {
		p.do(at, p.because(i, "the driver registers on "+node), "crash", "driver@"+node)
		p.do(at, "", "start", "driver@"+node)
	}
}

func (p *plot) nodesOf(n need, v *volume) []string {
	if n.Name != "" && len(n.Name) < 64 {
		p.addNode(n.Name)
		return []string{n.Name}
	}
	// Both add the nodes that the cluster will have.
	p.topology()
	p.someNode(v)
	return p.nodes
}

// deleteInUse deletes a PersistentVolume under its attachment.
func (p *plot) deleteInUse(at, i int) {
	m := &p.messages[i]
	v := m.lane.volume
	p.claim(at)
	// No attachment would be made for a volume that is gone.
	if m.Need.Lack == noVolume && !p.detaches(i) {
		p.startPod(at, p.because(i, "a pod on "+m.lane.node+" wants the volume"), v, m.lane.node)
	}
	p.deleteVolume(at, i, m.Need.Lack == noVolume)
}

// deleteVolume deletes the PersistentVolume of message i. Force also takes off its finalizers.
func (p *plot) deleteVolume(at, i int, force bool) {
	v := p.messages[i].lane.volume
	if s := p.states[v]; !s.volumeDeleted {
		s.volumeDeleted = true
		p.add(at, p.because(i, "someone has deleted the PersistentVolume"), func() record.Command { return command("delete", volumeOf+v.ref()) })
	}
	if force && p.once("forced "+v.ref()) {
		p.add(at, p.because(i, "its finalizers are gone too"), func() record.Command {
			return command("patch", volumeOf+v.ref(), "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
		})
	}
}
