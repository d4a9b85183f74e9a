package kubelets

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
)

// node is a machine with a kubelet and the plugin, real or simulated.
type node interface {
	KillKubelet() error
	StartKubelet() error
	Reboot() error
	CrashPlugin() error
	StartPlugin() error
	DeletePluginPod() error
	CreatePluginPod() error
	// settle waits for at least the given time, and then until the action of a step has had all its effects.
	settle(step int, atLeast time.Duration) error
	objects() (objects, error)
}

// player does a sequence's actions, the same way on both sides. Besides the user, it plays the attach-detach controller,
// the attacher and the resizer.
type player struct {
	sequence
	ctx    context.Context
	client kubernetes.Interface
	// id is the node's name, and the start of every other name.
	id     string
	plugin *plugin
	node   node

	// sizes holds each volume's size in GiB, and attached the volumes that are in the Node's status.
	sizes    map[string]int
	attached []corev1.AttachedVolume
	// edits counts the annotations of pods.
	edits int
	// failingSince is when the kubelet's operations began to fail every time. It is zero while they do not.
	failingSince time.Time
}

func newPlayer(ctx context.Context, s sequence, client kubernetes.Interface, id string) *player {
	p := &player{sequence: s, ctx: ctx, client: client, id: id, sizes: map[string]int{}}
	p.plugin = &plugin{name: p.named("driver"), config: s.Driver, tokens: map[string][]string{}}
	p.plugin.alias(p.named(""), "")
	p.plugin.alias(id, "<node>")
	return p
}

func (p *player) named(name string) string { return p.id + "-" + name }

// play gives the sequence with what was seen. The node must be running, with the driver registered.
func (p *player) play() (sequence, error) {
	played := p.sequence
	played.Steps = slices.Clone(p.Steps)
	for _, v := range p.Volumes {
		if err := p.createVolume(v); err != nil {
			return played, err
		}
	}
	for i, action := range p.actions() {
		p.plugin.locked(func() { p.plugin.calls = nil })
		words, began := strings.Fields(action), time.Now()
		if err := p.act(words[0], words[1:]); err != nil {
			return played, fmt.Errorf("%s: %s: %w", p.name(), action, err)
		}
		// A new fault or hold changes nothing by itself, but the first step also waits for the volumes' objects.
		if idle := i > 0 && (words[0] == "fail" || words[0] == "hold") && p.failingSince.IsZero(); !idle {
			if err := p.node.settle(i, p.backoff(words[0])); err != nil {
				return played, fmt.Errorf("%s: after %s: %w", p.name(), action, err)
			}
		}
		p.noteFailing(words, began)
		seen, err := p.observe()
		if err != nil {
			return played, err
		}
		played.Steps[i].observation = seen
	}
	return played, nil
}

// backoff is the longest that the kubelet may wait before it notices that calls no longer fail as they did. The pause
// after a failure doubles, so it is at most the time since the first failure, plus the first pause.
func (p *player) backoff(verb string) time.Duration {
	if p.failingSince.IsZero() || !slices.Contains([]string{"fail", "heal", "start-plugin", "create-plugin-pod"}, verb) {
		return 0
	}
	return time.Since(p.failingSince) + 500*time.Millisecond
}

func (p *player) noteFailing(words []string, began time.Time) {
	switch words[0] {
	case "heal", "start-plugin", "create-plugin-pod":
		p.failingSince = time.Time{}
	case "crash-plugin", "delete-plugin-pod", "fail":
		if lasts := words[0] != "fail" || words[4] == "always"; lasts && p.failingSince.IsZero() {
			p.failingSince = began
		}
	}
}

func (p *player) act(verb string, arguments []string) error {
	switch verb {
	case "pod":
		return p.createPod(arguments[0], arguments[1:])
	case "delete", "force-delete":
		return p.deletePod(arguments[0], verb == "force-delete")
	case "annotate":
		return p.annotate(arguments[0])
	case "attach":
		return p.attach(arguments[0])
	case "expand":
		return p.expand(arguments[0])
	case "delete-claim":
		return p.deleteClaim(arguments[0])
	case "fail":
		return p.fail(arguments[0], arguments[1], arguments[2], arguments[3])
	case "heal":
		p.plugin.locked(func() { p.plugin.fault, p.plugin.repeats = fault{}, nil })
	case "hold":
		p.plugin.locked(func() { p.plugin.hold = hold{arguments[0], arguments[1], make(chan struct{})} })
	case "release":
		p.release()
	case "stop-kubelet":
		return p.node.KillKubelet()
	case "start-kubelet", "restart-kubelet":
		if err := p.node.KillKubelet(); err != nil {
			return err
		}
		p.plugin.locked(func() { p.plugin.repeats = nil })
		return p.node.StartKubelet()
	case "reboot":
		p.plugin.locked(func() { p.plugin.repeats = nil })
		return p.node.Reboot()
	case "crash-plugin":
		return p.node.CrashPlugin()
	case "start-plugin":
		return p.node.StartPlugin()
	case "delete-plugin-pod":
		return p.node.DeletePluginPod()
	case "create-plugin-pod":
		return p.node.CreatePluginPod()
	}
	return nil
}

// fail replaces the plugin's fault.
func (p *player) fail(method, target, code, times string) error {
	next := fault{method: method, target: target, code: codes.Unauthenticated}
	for next.code != codes.OK && next.code.String() != code {
		next.code--
	}
	if next.code == codes.OK {
		return fmt.Errorf("%s is not the name of a gRPC error", code)
	}
	var err error
	if next.left, err = strconv.Atoi(times); err != nil {
		next.left = -1
	}
	p.plugin.locked(func() { p.plugin.fault, p.plugin.repeats = next, nil })
	return nil
}

func (p *player) release() {
	p.plugin.locked(func() {
		if p.plugin.hold.released != nil {
			close(p.plugin.hold.released)
		}
		p.plugin.hold = hold{}
	})
}
