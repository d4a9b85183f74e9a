package kubelets

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/dev/fidelity/compare"
)

// sequence is a driver, its volumes, and what is done to them on one node. Once it has been played, its steps also hold
// what was seen, and it is a recording.
type sequence struct {
	RecordedWith string       `json:"recordedWith,omitempty"`
	Seed         uint64       `json:"seed"`
	Driver       driverConfig `json:"driver"`
	Volumes      []volume     `json:"volumes"`
	Steps        []step       `json:"steps"`
}

type driverConfig struct {
	Attaches    bool `json:"attaches,omitempty"`
	PodInfo     bool `json:"podInfo,omitempty"`
	Stages      bool `json:"stages,omitempty"`
	MultiWriter bool `json:"singleNodeMultiWriter,omitempty"`
	MountGroup  bool `json:"mountGroup,omitempty"`
	Republishes bool `json:"requiresRepublish,omitempty"`
	Tokens      bool `json:"tokens,omitempty"`
}

// volume is a PV and the claim that is bound to it. The two have the same name, which is also the volume's handle.
type volume struct {
	Name   string                            `json:"name"`
	Access corev1.PersistentVolumeAccessMode `json:"access"`
	Block  bool                              `json:"block,omitempty"`
	// Options gives the PV mount options, attributes, Secrets and a file system type.
	Options bool `json:"options,omitempty"`
	// Detached leaves the volume unattached until an attach action.
	Detached bool `json:"detached,omitempty"`
}

type step struct {
	Action string `json:"action"`
	observation
}

// observation is what an action led to, once nothing changed any more.
type observation struct {
	// Calls holds the calls that the action led to, by volume. Those that name no volume are under "node".
	Calls map[string][]call `json:"calls,omitempty"`
	// State holds the pods, the claims, the node and the calls in progress.
	State map[string]string `json:"state,omitempty"`
	// Events holds the type, reason and message of all Events so far, by object and without repeats.
	Events map[string][]string `json:"events,omitempty"`
}

type call struct {
	// Call is the method, the pod if the call is for one, and the outcome.
	Call   string `json:"call"`
	Fields string `json:"fields,omitempty"`
}

// actionSyntax lists the actions. A pod is a letter, and a volume is a v and a digit. A fault or a hold applies to the
// calls of one method for one volume, or for one volume and one pod.
var actionSyntax = regexp.MustCompile(`^(` + strings.Join([]string{
	`pod [a-z]( v\d(:ro)?)+`,
	`(annotate|delete|force-delete) [a-z]`,
	`(attach|expand|delete-claim) v\d`,
	`fail Node\w+ (node|v\d(/[a-z])?) [A-Z]\w+ (\d|always)`, `heal`,
	`hold Node\w+ v\d`, `release`,
	`(stop|start|restart)-kubelet`, `reboot`,
	`(crash|start)-plugin`, `(delete|create)-plugin-pod`,
}, "|") + `)$`)

func (s sequence) name() string { return fmt.Sprint("sequence-", s.Seed) }

func (s sequence) actions() (actions []string) {
	for _, step := range s.Steps {
		actions = append(actions, step.Action)
	}
	return actions
}

func (s sequence) volume(name string) volume {
	for _, v := range s.Volumes {
		if v.Name == name {
			return v
		}
	}
	return volume{}
}

// users lists the pods of the whole sequence that use a volume.
func (s sequence) users(volume string) (pods []string) {
	for _, action := range s.actions() {
		words := strings.Fields(strings.ReplaceAll(action, ":ro", ""))
		if words[0] == "pod" && slices.Contains(words[2:], volume) {
			pods = append(pods, words[1])
		}
	}
	return pods
}

func load(file string) (sequence, error) {
	var s sequence
	text, err := os.ReadFile(file)
	if err != nil {
		return s, err
	}
	if err := json.Unmarshal(text, &s); err != nil {
		return s, fmt.Errorf("%s: %w", file, err)
	}
	if len(s.Steps) == 0 {
		return s, fmt.Errorf("%s has no steps", file)
	}
	for i, action := range s.actions() {
		if !actionSyntax.MatchString(action) {
			return s, fmt.Errorf("%s: step %d: %q is not an action", file, i+1, action)
		}
	}
	return s, nil
}

func (s sequence) save(file string) error {
	text, err := compare.Encode(s)
	if err != nil {
		return err
	}
	return os.WriteFile(file, text, 0o644)
}
