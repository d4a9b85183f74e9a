package workload

import (
	"fmt"
	"slices"
)

// Basic is the theme of claims, pods and nodes. Each of the others is about one more sidecar.
const Basic = "basic"

// Themes lists the kinds of workload.
var Themes = []string{Basic, "resize", "snapshot", "clone", "capacity", "failover"}

// basicWeight makes half of all workloads basic ones.
const basicWeight = 5

// extras is what a theme adds to the cast.
type extras struct {
	expandable bool
	// size is what the first claim asks for by now, in GiB.
	size int
	// setup holds the commands that come before the cluster starts.
	setup []string
	// made holds the objects to delete at the end, and twists what the user may do before.
	made   []string
	twists []twist
}

type twist struct {
	weight int
	do     func()
}

func (g *generator) drawTheme(among []string) string {
	if len(among) == 1 {
		return among[0]
	}
	weights := make([]int, len(among))
	for i, theme := range among {
		weights[i] = 1
		if theme == Basic {
			weights[i] = basicWeight
		}
	}
	return among[g.weighted(weights...)]
}

// themed invents a workload around one claim.
func (g *generator) themed(theme string) {
	g.accessMode = []string{readWriteOnce, readWriteMany}[g.weighted(88, 12)]
	g.block, g.retain = g.choices.OneIn(8), g.choices.OneIn(10)
	g.drawClaims(1)
	if theme == "failover" {
		theme = g.drawReplicas()
	}
	if theme == "attach" || theme == "capacity" || theme == "resize" && !g.choices.OneIn(3) || g.choices.OneIn(6) {
		g.drawPods(1)
		g.delayed = g.choices.OneIn(4)
	}
	begin := func() {}
	switch theme {
	case "resize":
		begin = g.castResize()
	case "snapshot":
		begin = g.castSnapshot()
	case "clone":
		begin = g.castClone()
	case "capacity":
		g.castCapacity()
	}
	g.twists = append(g.twists, twist{15, g.recreateClaim})
	if len(g.pods) > 0 {
		g.twists = append(g.twists, twist{20, g.recreatePod})
	}

	g.createAll()
	begin()
	for range g.weighted(40, 38, 16, 6) {
		g.pause()
		weights := make([]int, len(g.twists))
		for i, twist := range g.twists {
			weights[i] = twist.weight
		}
		g.twists[g.weighted(weights...)].do()
	}
	if !g.choices.OneIn(5) {
		g.pause()
		g.deleteAll()
	}
}

// drawReplicas gives one or two deployments a standby, and names the theme that keeps them busy.
func (g *generator) drawReplicas() string {
	drawn := pick(g, [2]string{"provisioner", "provision"}, [2]string{"provisioner", "provision"}, [2]string{"attacher", "attach"},
		[2]string{"resizer", "resize"}, [2]string{"snapshotter", "snapshot"}, [2]string{"snapshot-controller", "snapshot"})
	g.setup = append(g.setup, "replicas "+drawn[0]+" 2")
	return drawn[1]
}

func (g *generator) slowRarely(latencies ...string) {
	if g.choices.OneIn(4) {
		g.driverFlags = append(g.driverFlags, "--latency "+pick(g, latencies...))
	}
}

func (g *generator) add(target string, f file) {
	g.apply(f)
	if !slices.Contains(g.made, target) {
		g.made = append(g.made, target)
	}
}

func (g *generator) castResize() (begin func()) {
	g.expandable, g.size = true, 1
	mode := []string{"", "--offline-expansion", "--no-node-expansion", "--node-expansion-only", "--capacity 4Gi"}[g.weighted(46, 14, 12, 10, 18)]
	if mode != "" {
		g.driverFlags = append(g.driverFlags, mode)
	}
	g.slowRarely("ControllerExpandVolume=2s", "ControllerExpandVolume=12s", "NodeExpandVolume=2s", "ControllerModifyVolume=12s")
	ask := func(size int) { g.do("patch pvc/c1 -p '{spec: {resources: {requests: {storage: %dGi}}}}'", size) }
	grow := func() {
		g.size++
		ask(g.size)
	}
	// The API server lets a user take back a request that has not been met.
	overreach := func() {
		ask(g.size + 8)
		g.pause()
		grow()
	}
	modify := func() {
		tier := pick(g, "gold", "silver", "gold", "invalid")
		g.add("vac/"+tier, manifest(tier, "storage.k8s.io/v1", "VolumeAttributesClass", "driverName: mock.csi.io\nparameters: {tier: "+tier+"}"))
		g.do("patch pvc/c1 -p '{spec: {volumeAttributesClassName: %s}}'", tier)
	}
	g.twists = []twist{{30, grow}, {15, overreach}, {25, modify}}
	return func() {
		// Only a bound claim can be changed.
		g.do("settle")
		g.twists[g.weighted(60, 20, 20)].do()
	}
}

// derive makes a claim from a source, and sometimes a pod to use it.
func (g *generator) derive(name, source string) {
	size := pick(g, "1Gi", "1Gi", "2Gi")
	f := manifest(name, "v1", "PersistentVolumeClaim", fmt.Sprintf("spec: {%s, resources: {requests: {storage: %s}}, dataSource: {%s}}", g.shape(), size, source))
	f.name = name + "-" + size + ".yaml"
	g.add("pvc/"+name, f)
	if g.delayed || g.choices.OneIn(8) {
		g.add("pod/"+name, g.podFile(pod{name: name, claims: []string{name}}))
	}
}

func (g *generator) castSnapshot() (begin func()) {
	if g.choices.OneIn(3) {
		g.driverFlags = append(g.driverFlags, "--snapshot-delay "+pick(g, "2s", "40s"))
	}
	g.slowRarely("CreateSnapshot=2s", "CreateSnapshot=70s", "DeleteSnapshot=2s", "DeleteSnapshot=70s", "CreateVolume=12s")
	const api = "snapshot.storage.k8s.io/v1"
	policy := []string{"Delete", "Retain"}[g.weighted(85, 15)]
	snap := func(name string) {
		g.add("vs/"+name, manifest(name, api, "VolumeSnapshot", "spec: {volumeSnapshotClassName: snaps, source: {persistentVolumeClaimName: c1}}"))
	}
	restore := func() { g.derive("r1", "apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: s1") }
	retake := func() {
		g.do("delete vs/s1")
		g.pause()
		snap("s1")
	}
	g.twists = []twist{{55, restore}, {12, func() { snap("s2") }}, {18, retake}, {4, func() { g.do("delete vsc --all") }}}
	return func() {
		g.apply(manifest("snaps", api, "VolumeSnapshotClass", "driver: mock.csi.io\ndeletionPolicy: "+policy))
		g.pause()
		if !g.choices.OneIn(10) {
			snap("s1")
			return
		}
		g.add("vsc/ready", manifest("ready", api, "VolumeSnapshotContent",
			"spec: {driver: mock.csi.io, deletionPolicy: "+policy+", source: {snapshotHandle: ready}, volumeSnapshotRef: {namespace: default, name: s1}}"))
		imported := manifest("s1", api, "VolumeSnapshot", "spec: {source: {volumeSnapshotContentName: ready}}")
		imported.name = "s1-ready.yaml"
		g.add("vs/s1", imported)
	}
}

func (g *generator) castClone() (begin func()) {
	g.slowRarely("CreateVolume=2s", "CreateVolume=12s", "DeleteVolume=12s")
	clone := func(name, source string) func() {
		return func() { g.derive(name, "kind: PersistentVolumeClaim, name: "+source) }
	}
	again := func() {
		g.do("delete pvc/k1")
		g.pause()
		clone("k1", "c1")()
	}
	g.twists = []twist{{25, clone("k2", "c1")}, {25, clone("k3", "k1")}, {20, again}}
	return func() {
		g.pause()
		clone("k1", "c1")()
	}
}

// castCapacity has pods compete for the little room that each of two nodes has.
func (g *generator) castCapacity() {
	g.accessMode, g.delayed, g.twoNodes, g.claims, g.pods = readWriteOnce, true, true, nil, nil
	count := 1 + g.weighted(25, 55, 20)
	g.drawClaims(count)
	g.drawPods(count)
	g.driverFlags = append(g.driverFlags, "--local", "--capacity "+pick(g, "1Gi", "2Gi"))
	g.slowRarely("CreateVolume=2s", "CreateVolume=12s", "DeleteVolume=12s")
	g.setup = append(g.setup, "sidecar provisioner --enable-capacity")
	g.twists = []twist{{15, func() {
		if !g.added {
			g.addNode()
		}
	}}}
}
