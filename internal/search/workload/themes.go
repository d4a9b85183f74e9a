package workload

import (
	"fmt"
	"slices"
)

// Basic is the theme of PVCs, pods and nodes. Each of the others adds one feature of the sidecars.
const Basic = "basic"

// Themes lists the kinds of workload.
var Themes = []string{Basic, "resize", "snapshot", "clone", "capacity", "failover"}

// basicWeight makes half of all workloads basic ones.
const basicWeight = 5

// themeState is what a theme adds to the basic objects.
type themeState struct {
	expandable bool
	// size is the current request of the first claim, in GiB.
	size int
	// setup holds the commands that come before the cluster starts.
	setup []string
	// toDelete holds the theme's own objects, and optional the actions that may come before their deletion.
	toDelete []string
	optional []weightedAction
}

// weightedAction is an action and the weight with which it is drawn.
type weightedAction struct {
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

// generateThemed generates a workload around one claim.
func (g *generator) generateThemed(theme string) {
	g.accessMode = []string{readWriteOnce, readWriteMany}[g.weighted(88, 12)]
	g.block, g.retain = g.choices.OneIn(8), g.choices.OneIn(10)
	g.drawClaims(1)
	if theme == "failover" {
		theme = g.drawReplicas()
	}
	if theme == "attach" || theme == "capacity" || theme == "resize" && !g.choices.OneIn(3) || g.choices.OneIn(6) {
		g.drawPods(1)
		g.waitForConsumer = g.choices.OneIn(4)
	}
	begin := func() {}
	switch theme {
	case "resize":
		begin = g.prepareResize()
	case "snapshot":
		begin = g.prepareSnapshot()
	case "clone":
		begin = g.prepareClone()
	case "capacity":
		g.prepareCapacity()
	}
	g.optional = append(g.optional, weightedAction{15, g.recreateClaim})
	if len(g.pods) > 0 {
		g.optional = append(g.optional, weightedAction{20, g.recreatePod})
	}

	g.createAll()
	begin()
	for range g.weighted(40, 38, 16, 6) {
		g.separate()
		weights := make([]int, len(g.optional))
		for i, action := range g.optional {
			weights[i] = action.weight
		}
		g.optional[g.weighted(weights...)].do()
	}
	if !g.choices.OneIn(5) {
		g.separate()
		g.deleteAll()
	}
}

// drawReplicas gives one sidecar a standby replica, and returns a theme that makes that sidecar work.
func (g *generator) drawReplicas() string {
	drawn := pick(g, [2]string{"provisioner", "provision"}, [2]string{"provisioner", "provision"},
		[2]string{"attacher", "attach"},
		[2]string{"resizer", "resize"}, [2]string{"snapshotter", "snapshot"}, [2]string{"snapshot-controller", "snapshot"})
	g.setup = append(g.setup, "replicas "+drawn[0]+" 2")
	return drawn[1]
}

func (g *generator) maybeAddLatency(latencies ...string) {
	if g.choices.OneIn(4) {
		g.driverFlags = append(g.driverFlags, "--latency "+pick(g, latencies...))
	}
}

// applyExtra applies one of the theme's own objects, and remembers to delete it.
func (g *generator) applyExtra(target string, f file) {
	g.apply(f)
	if !slices.Contains(g.toDelete, target) {
		g.toDelete = append(g.toDelete, target)
	}
}

// prepareResize, like the other prepare methods, sets up its theme before the objects are created. It returns the
// theme's first action.
func (g *generator) prepareResize() (begin func()) {
	g.expandable, g.size = true, 1
	mode := []string{"", "--offline-expansion", "--no-node-expansion", "--node-expansion-only",
		"--capacity 4Gi"}[g.weighted(46, 14, 12, 10, 18)]
	if mode != "" {
		g.driverFlags = append(g.driverFlags, mode)
	}
	g.maybeAddLatency("ControllerExpandVolume=2s", "ControllerExpandVolume=12s", "NodeExpandVolume=2s",
		"ControllerModifyVolume=12s")
	ask := func(size int) { g.do("patch pvc/c1 -p '{spec: {resources: {requests: {storage: %dGi}}}}'", size) }
	grow := func() {
		g.size++
		ask(g.size)
	}
	// The API server lets a user lower a request that has not been met yet.
	askTooMuch := func() {
		ask(g.size + 8)
		g.separate()
		grow()
	}
	modify := func() {
		tier := pick(g, "gold", "silver", "gold", "invalid")
		g.applyExtra("vac/"+tier, manifest(tier, "storage.k8s.io/v1", "VolumeAttributesClass",
			"driverName: mock.csi.io\nparameters: {tier: "+tier+"}"))
		g.do("patch pvc/c1 -p '{spec: {volumeAttributesClassName: %s}}'", tier)
	}
	g.optional = []weightedAction{{30, grow}, {15, askTooMuch}, {25, modify}}
	return func() {
		// Only a bound claim can be changed.
		g.do("settle")
		g.optional[g.weighted(60, 20, 20)].do()
	}
}

// claimFromSource creates a claim with a data source, and sometimes a pod that uses it.
func (g *generator) claimFromSource(name, source string) {
	size := pick(g, "1Gi", "1Gi", "2Gi")
	f := manifest(name, "v1", "PersistentVolumeClaim",
		fmt.Sprintf("spec: {%s, resources: {requests: {storage: %s}}, dataSource: {%s}}", g.matchingFields(), size, source))
	f.name = name + "-" + size + ".yaml"
	g.applyExtra("pvc/"+name, f)
	if g.waitForConsumer || g.choices.OneIn(8) {
		g.applyExtra("pod/"+name, g.podFile(pod{name: name, claims: []string{name}}))
	}
}

func (g *generator) prepareSnapshot() (begin func()) {
	if g.choices.OneIn(3) {
		g.driverFlags = append(g.driverFlags, "--snapshot-delay "+pick(g, "2s", "40s"))
	}
	g.maybeAddLatency("CreateSnapshot=2s", "CreateSnapshot=70s", "DeleteSnapshot=2s", "DeleteSnapshot=70s", "CreateVolume=12s")
	const api = "snapshot.storage.k8s.io/v1"
	policy := []string{"Delete", "Retain"}[g.weighted(85, 15)]
	takeSnapshot := func(name string) {
		g.applyExtra("vs/"+name, manifest(name, api, "VolumeSnapshot",
			"spec: {volumeSnapshotClassName: snaps, source: {persistentVolumeClaimName: c1}}"))
	}
	restore := func() { g.claimFromSource("r1", "apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: s1") }
	retake := func() {
		g.do("delete vs/s1")
		g.separate()
		takeSnapshot("s1")
	}
	g.optional = []weightedAction{{55, restore}, {12, func() { takeSnapshot("s2") }}, {18, retake},
		{4, func() { g.do("delete vsc --all") }}}
	return func() {
		g.apply(manifest("snaps", api, "VolumeSnapshotClass", "driver: mock.csi.io\ndeletionPolicy: "+policy))
		g.separate()
		if !g.choices.OneIn(10) {
			takeSnapshot("s1")
			return
		}
		g.applyExtra("vsc/ready", manifest("ready", api, "VolumeSnapshotContent",
			"spec: {driver: mock.csi.io, deletionPolicy: "+policy+", source: {snapshotHandle: ready}, "+
				"volumeSnapshotRef: {namespace: default, name: s1}}"))
		imported := manifest("s1", api, "VolumeSnapshot", "spec: {source: {volumeSnapshotContentName: ready}}")
		imported.name = "s1-ready.yaml"
		g.applyExtra("vs/s1", imported)
	}
}

func (g *generator) prepareClone() (begin func()) {
	g.maybeAddLatency("CreateVolume=2s", "CreateVolume=12s", "DeleteVolume=12s")
	clone := func(name, source string) func() {
		return func() { g.claimFromSource(name, "kind: PersistentVolumeClaim, name: "+source) }
	}
	reclone := func() {
		g.do("delete pvc/k1")
		g.separate()
		clone("k1", "c1")()
	}
	g.optional = []weightedAction{{25, clone("k2", "c1")}, {25, clone("k3", "k1")}, {20, reclone}}
	return func() {
		g.separate()
		clone("k1", "c1")()
	}
}

// prepareCapacity makes pods compete for the small capacity of two nodes.
func (g *generator) prepareCapacity() {
	g.accessMode, g.waitForConsumer, g.twoNodes, g.claims, g.pods = readWriteOnce, true, true, nil, nil
	count := 1 + g.weighted(25, 55, 20)
	g.drawClaims(count)
	g.drawPods(count)
	g.driverFlags = append(g.driverFlags, "--local", "--capacity "+pick(g, "1Gi", "2Gi"))
	g.maybeAddLatency("CreateVolume=2s", "CreateVolume=12s", "DeleteVolume=12s")
	g.setup = append(g.setup, "sidecar provisioner --enable-capacity")
	g.optional = []weightedAction{{15, func() {
		if !g.nodeAdded {
			g.addNode()
		}
	}}}
}
