package reconstruct

import (
	"cmp"
	"path"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/csisim/csisim/internal/podlog"
	"github.com/csisim/csisim/sim/trace"
)

// transcript reads a run's logs as flow messages in the log's own lanes.
type transcript struct {
	*plot
	// read is the number of steps so far.
	read int
	said []message
	// objects has the lane, less its sidecar, of each object and volume id, and refs the object of each lane.
	objects map[trace.Ref]lane
	refs    map[lane]trace.Ref
}

func newTranscript(p *plot) *transcript {
	return &transcript{plot: p, objects: map[trace.Ref]lane{}, refs: map[lane]trace.Ref{}}
}

// follow reads the new steps, and gives what was said in them.
func (t *transcript) follow(steps trace.Trace) []message {
	from := len(t.said)
	for ; t.read < len(steps); t.read++ {
		step := &steps[t.read]
		for _, change := range step.Changes {
			t.learn(change)
		}
		for _, effect := range step.Effects {
			if effect.Name != "" {
				t.objects[diskRef(effect.Volume)] = lane{kind: "pv", volume: t.objects[volumeRef(effect.Name)].volume}
			}
		}
		for _, line := range step.Logs {
			if _, logged := t.levels[line.Process]; logged {
				t.hear(step, line)
			}
		}
	}
	return t.said[from:]
}

func volumeRef(name string) trace.Ref { return trace.Ref{Kind: "pv", Name: volumeKey(name)} }
func diskRef(id string) trace.Ref     { return trace.Ref{Kind: "volume", Name: id} }

func (t *transcript) learn(change trace.Change) {
	var own lane
	switch object := change.After.(type) {
	case *corev1.PersistentVolumeClaim:
		for _, v := range t.volumes {
			if v.namespace == object.Namespace && v.claim == object.Name {
				own = lane{kind: "pvc", volume: v}
				t.objects[volumeRef(cmp.Or(v.static, string(object.UID)))] = lane{kind: "pv", volume: v}
			}
		}
	case *corev1.PersistentVolume:
		for _, v := range t.volumes {
			if v.static == object.Name {
				t.objects[volumeRef(v.static)] = lane{kind: "pv", volume: v}
				t.objects[diskRef(v.static)] = lane{kind: "pv", volume: v}
			}
		}
		t.refs[t.laneOf(change.Object)] = change.Object
		return
	case *storagev1.VolumeAttachment:
		own = lane{kind: "va", volume: t.objects[volumeRef(*object.Spec.Source.PersistentVolumeName)].volume, node: object.Spec.NodeName}
		if own.volume == nil {
			own.node = object.Name
		}
	case *corev1.Pod:
		own = lane{kind: "pod", volume: t.pods[object.Namespace+"/"+object.Name]}
	case nil:
		delete(t.refs, t.laneOf(change.Object))
		return
	default:
		return
	}
	t.objects[change.Object], t.refs[own] = own, change.Object
}

// laneOf is zero for an object that belongs to no volume.
func (t *transcript) laneOf(object trace.Ref) lane {
	if found, ok := t.objects[object]; ok || object.Kind != "pv" && object.Kind != "volume" {
		return found
	}
	return t.objects[volumeRef(object.Name)]
}

func (t *transcript) hear(step *trace.Step, line trace.LogLine) {
	entry := podlog.Parse(line.Text)
	m, ok := flowOf(entry)
	if !ok {
		return
	}
	m.Sidecar = line.Process
	if m.Text == call {
		m.Detail = path.Base(entry.Fields["method"])
	}
	if (m.Text == call || m.Text == response) && m.Attachment == "" {
		m.Kind = map[string]string{createVolume: "pvc", deleteVolume: "pv"}[step.Verb]
	} else if m.Attachment != "" {
		m.Kind = cmp.Or(m.Kind, "va")
	}
	switch namespace, name := path.Split(m.Claim); {
	case m.Kind == "":
		return
	case m.Kind == "va":
		m.lane = t.objects[trace.Ref{Kind: "va", Name: m.Attachment}]
	case m.Volume != "":
		m.lane = t.objects[volumeRef(m.Volume)]
	case m.Claim != "":
		m.lane = t.objects[trace.Ref{Kind: "pvc", Namespace: path.Clean(namespace), Name: name}]
	default:
		m.lane = t.laneOf(step.Object)
		// The step that leads to this line is about the source.
		for i := len(t.said) - 1; i >= 0 && m.Text == "content source"; i-- {
			if v := t.said[i].lane.volume; t.said[i].is(begins) && v != nil && v.original != nil && v.original == m.lane.volume {
				m.lane = t.said[i].lane
				break
			}
		}
	}
	m.lane.sidecar, m.lane.kind = m.Sidecar, m.Kind
	t.said = append(t.said, m)
}
