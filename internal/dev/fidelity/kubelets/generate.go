package kubelets

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	stage        = "NodeStageVolume"
	publish      = "NodePublishVolume"
	unpublish    = "NodeUnpublishVolume"
	unstage      = "NodeUnstageVolume"
	expand       = "NodeExpandVolume"
	capabilities = "NodeGetCapabilities"
	nodeInfo     = "NodeGetInfo"

	// noVolume takes the place of the volume for calls that name none.
	noVolume = "node"
)

// Half of these are final errors. NodeExpandVolume gives a meaning of its own to the last three.
var faultCodes = []string{
	"Unavailable", "DeadlineExceeded", "Aborted", "ResourceExhausted", "Internal", "FailedPrecondition", "InvalidArgument", "NotFound",
}

// generator makes a sequence out of episodes: an action alone, or with a fault, a hold or an outage around it.
//
// A real kubelet walks its pods in map order, and the mounts of one volume share one back-off. So the generator never
// lets two pods wait for one volume while its calls keep failing or are held: which of them is tried is chance.
type generator struct {
	*rand.Rand
	sequence
	// pods holds the volumes of each pod that has not been deleted.
	pods     map[string][]string
	podCount int
	// detached, grown and deleted hold names of volumes.
	detached, grown, deleted map[string]bool
}

func generate(seed uint64) sequence {
	g := &generator{
		Rand: rand.New(rand.NewPCG(seed, 0)), pods: map[string][]string{},
		detached: map[string]bool{}, grown: map[string]bool{}, deleted: map[string]bool{},
	}
	g.Seed = seed
	g.Driver = driverConfig{
		Attaches: !g.oneIn(4), Stages: !g.oneIn(5), PodInfo: g.oneIn(2), MultiWriter: g.oneIn(3), MountGroup: g.oneIn(4),
		Republishes: g.oneIn(8), Tokens: g.oneIn(4),
	}
	for i := range pick(g, 1, 1, 2) {
		v := volume{
			Name: fmt.Sprint("v", i+1), Block: g.oneIn(4), Options: g.oneIn(2), Detached: g.Driver.Attaches && g.oneIn(8),
			Access: pick(g, corev1.ReadWriteOnce, corev1.ReadWriteOnce, corev1.ReadWriteOnce, corev1.ReadWriteMany,
				corev1.ReadWriteMany, corev1.ReadWriteOncePod),
		}
		g.Volumes, g.detached[v.Name] = append(g.Volumes, v), v.Detached
	}
	for len(g.Steps) < 5 {
		pick(g, g.plain, g.plain, g.plain, g.briefFault, g.briefFault, g.lastingFault, g.lastingFault, g.hold, g.hold,
			g.pluginOutage, g.kubeletOutage)()
	}
	return g.sequence
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) add(words ...string) {
	g.Steps = append(g.Steps, step{Action: strings.Join(words, " ")})
}

// on lists the pods that use a volume now.
func (g *generator) on(volume string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(g.pods)), func(pod string) bool { return !slices.Contains(g.pods[pod], volume) })
}

// accepts reports whether a new pod could run on a volume.
func (g *generator) accepts(volume string) bool {
	limit := 3
	if g.volume(volume).Access == corev1.ReadWriteOncePod {
		limit = 1
	}
	return len(g.on(volume)) < limit
}

func (g *generator) nextPod() string { return string(rune('a' + g.podCount)) }

func (g *generator) addPod(volumes ...string) {
	words := []string{"pod", g.nextPod()}
	g.pods[g.nextPod()] = volumes
	g.podCount++
	for _, name := range volumes {
		if g.oneIn(8) {
			name += ":ro"
		}
		words = append(words, name)
	}
	g.add(words...)
}

func (g *generator) deletePod(pod string) {
	delete(g.pods, pod)
	g.add(pick(g, "delete", "delete", "delete", "force-delete"), pod)
}

func (g *generator) restart() { g.add(pick(g, "restart-kubelet", "reboot")) }

// dropRestart takes back the last action if it is a restart.
func (g *generator) dropRestart() {
	if last := g.Steps[len(g.Steps)-1].Action; last == "restart-kubelet" || last == "reboot" {
		g.Steps = g.Steps[:len(g.Steps)-1]
	}
}

func (g *generator) expand(volume string) {
	g.grown[volume] = len(g.on(volume)) == 0
	g.add("expand", volume)
}

// attached picks a volume, and attaches it if need be. Now and then a pod is already waiting for it.
func (g *generator) attached() string {
	name := pick(g, g.Volumes...).Name
	if g.detached[name] {
		if g.accepts(name) && !g.oneIn(4) {
			g.addPod(name)
		}
		g.detached[name] = false
		g.add("attach", name)
	}
	return name
}

func (g *generator) plain() {
	name := g.attached()
	users, other := g.on(name), pick(g, g.Volumes...).Name
	switch n := g.IntN(20); {
	case n == 0 && len(users) == 0 && g.volume(name).Access != corev1.ReadWriteOncePod:
		g.addPod(name, name)
	case n < 4 && len(users) == 0:
		g.expand(name)
	case len(users) == 0 || n < 6 && g.accepts(name):
		if other != name && g.accepts(other) && !g.detached[other] {
			g.addPod(name, other)
		} else {
			g.addPod(name)
		}
	case n < 6 && len(users) == 1:
		// The second pod on a ReadWriteOncePod volume runs when the first has gone.
		g.addPod(name)
		g.deletePod(users[0])
	case n < 11:
		g.deletePod(pick(g, users...))
	case n < 15:
		g.expand(name)
	case n < 17 || g.deleted[name]:
		g.restart()
	default:
		g.deleted[name] = true
		g.add("delete-claim", name)
	}
}

// cause is an action, and the methods that it makes the kubelet call.
type cause struct {
	volume, pod string
	methods     []string
	act         func()
}

// cause picks an action for a fault or a hold to meet. If lasting is set, the action makes only one pod wait.
func (g *generator) cause(lasting bool) cause {
	name := g.attached()
	if len(g.on(name)) == 0 && !g.oneIn(3) {
		g.addPod(name)
	}
	users := g.on(name)
	c := cause{volume: name}
	switch n := g.IntN(10); {
	case len(users) == 0 || n < 1 && g.accepts(name):
		c.pod, c.methods, c.act = g.nextPod(), []string{publish}, func() { g.addPod(name) }
		if len(users) == 0 && g.Driver.Stages {
			c.methods = append(c.methods, stage)
		}
		if g.grown[name] {
			c.methods = append(c.methods, expand, expand)
		}
	case g.Driver.Republishes && len(users) == 1 && g.oneIn(2):
		c.pod, c.methods, c.act = users[0], []string{publish}, func() { g.add("annotate", users[0]) }
	case n < 4:
		c.methods, c.act = []string{expand}, func() { g.expand(name) }
	case n < 6 && (len(users) == 1 || !lasting):
		c.pod, c.methods, c.act = pick(g, users...), []string{publish}, g.restart
		if g.Driver.Stages {
			c.methods = append(c.methods, stage)
		}
	default:
		pod := pick(g, users...)
		c.pod, c.methods, c.act = pod, []string{unpublish}, func() { g.deletePod(pod) }
		if len(users) == 1 && g.Driver.Stages {
			c.methods = append(c.methods, unstage)
		}
	}
	return c
}

// fail adds a fault for one of the calls of a cause. NodeGetCapabilities names no volume, so it fails only where there
// is just one.
func (g *generator) fail(c cause, times string) (method string) {
	method, target := pick(g, c.methods...), c.volume
	switch {
	case len(g.Volumes) == 1 && g.oneIn(5):
		method, target = capabilities, noVolume
	case method == publish || method == unpublish:
		target += "/" + c.pod
	}
	g.add("fail", method, target, pick(g, faultCodes...), times)
	return method
}

func (g *generator) briefFault() {
	if g.oneIn(12) {
		g.add("fail", nodeInfo, noVolume, pick(g, faultCodes...), "1")
		g.add("restart-kubelet")
		return
	}
	c := g.cause(false)
	g.fail(c, pick(g, "1", "1", "2"))
	c.act()
}

func (g *generator) lastingFault() {
	c := g.cause(true)
	method := g.fail(c, "always")
	c.act()
	if method != capabilities && len(g.Volumes) == 1 && g.oneIn(4) {
		g.add("fail", capabilities, noVolume, pick(g, faultCodes...), "always")
	}
	switch n, users := g.IntN(8), g.on(c.volume); {
	case n < 4 && slices.Contains(users, c.pod):
		g.deletePod(c.pod)
	case n < 4 && len(users) == 1:
		g.deletePod(users[0])
	case n < 4 && len(users) == 0 && method != capabilities && g.volume(c.volume).Access != corev1.ReadWriteOncePod:
		g.addPod(c.volume)
	case n < 7 && len(users) < 2:
		g.add("restart-kubelet")
	}
	g.add("heal")
}

func (g *generator) hold() {
	name := g.attached()
	if g.oneIn(4) && g.volume(name).Access != corev1.ReadWriteOncePod {
		for len(g.on(name)) < 2 {
			g.addPod(name)
		}
		g.add("hold", unpublish, name)
		for _, pod := range g.on(name)[:2] {
			g.deletePod(pod)
		}
		g.add("release")
		return
	}
	c := g.cause(true)
	g.add("hold", pick(g, c.methods...), c.volume)
	c.act()
	switch n, users := g.IntN(8), g.on(c.volume); {
	case n < 3 && len(users) > 0:
		g.deletePod(pick(g, users...))
	case n < 5 && g.accepts(name) && !g.detached[name]:
		g.addPod(name)
	case n < 7 && len(users) < 2:
		g.add("restart-kubelet")
	case len(users) < 2:
		g.add("crash-plugin")
		g.add("release")
		g.add("start-plugin")
		return
	}
	g.add("release")
}

func (g *generator) pluginOutage() {
	c := g.cause(true)
	if g.oneIn(2) {
		g.add("delete-plugin-pod")
		c.act()
		// A reboot would bring the plugin's pod back.
		if last := &g.Steps[len(g.Steps)-1]; last.Action == "reboot" {
			last.Action = "restart-kubelet"
		}
		g.add("create-plugin-pod")
		return
	}
	g.add("crash-plugin")
	c.act()
	// How long a kubelet that starts now waits for the plugin depends on the registrar, which is not the real one.
	g.dropRestart()
	if users := g.on(c.volume); len(users) == 1 && g.oneIn(3) {
		g.deletePod(users[0])
	}
	g.add("start-plugin")
}

func (g *generator) kubeletOutage() {
	c := g.cause(false)
	g.add("stop-kubelet")
	c.act()
	g.dropRestart()
	g.add("start-kubelet")
}
