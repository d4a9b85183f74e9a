package workload

import "slices"

func (g *generator) createAll() {
	var files []file
	if g.needsClass() {
		files = append(files, g.classFile())
	}
	if g.static {
		files = append(files, g.volumeFile())
	}
	for _, claim := range g.claims {
		files = append(files, g.claimFile(claim))
	}
	for _, p := range g.pods {
		files = append(files, g.podFile(p))
	}
	if g.owner != nil {
		files = append(files, g.ownerFile())
	}
	if g.choices.OneIn(10) {
		shuffle(g, files)
	}
	for i, f := range files {
		if i > 1 {
			g.separateRarely()
		}
		g.apply(f)
	}
}

func (g *generator) deleteAll() {
	var targets []string
	for _, p := range g.pods {
		targets = append(targets, "pod/"+p.name+g.forceRarely())
	}
	if g.owner != nil {
		targets = append(targets, g.owner.reference()+[]string{"", " --cascade foreground"}[g.weighted(80, 20)])
		if g.owner.whenDeleted == "Retain" {
			targets = append(targets, "pvc --all")
		}
	}
	for _, claim := range g.claims {
		targets = append(targets, "pvc/"+claim)
	}
	targets = append(slices.Clone(g.toDelete), targets...)
	if g.needsClass() && (g.retain || g.static || g.choices.OneIn(6)) {
		targets = append(targets, "pv --all")
	}
	if g.choices.OneIn(2) {
		shuffle(g, targets)
	}
	for i, target := range targets {
		if i > 0 {
			g.separateRarely()
		}
		g.do("delete %s", target)
	}
}

func (g *generator) forceRarely() string {
	if g.choices.OneIn(25) {
		return " --force"
	}
	return ""
}

// changeSomething adds one change between creation and deletion. Whatever it deletes, it mostly creates again.
func (g *generator) changeSomething() {
	var weights []int
	var actions []func()
	offer := func(possible bool, weight int, action func()) {
		if possible {
			weights, actions = append(weights, weight), append(actions, action)
		}
	}
	offer(len(g.pods) > 0, 24, g.recreatePod)
	offer(len(g.claims) > 0 && g.owner == nil, 20, g.recreateClaim)
	offer(len(g.pods) > 0, 12, g.movePod)
	offer(g.owner != nil, 30, g.scale)
	offer(g.owner != nil, 12, func() { g.do("delete pod --all%s", g.forceRarely()) })
	offer(g.owner != nil, 10, g.rollOut)
	offer(g.owner != nil, 8, g.recreateOwner)
	offer(g.needsClass(), 4, func() { g.do("delete pv --all") })
	offer(g.hasPods(), 8, g.drain)
	offer(g.hasPods(), 10, g.outage)
	offer(g.hasPods(), 4, func() { g.do("node restart %s", g.busyNode) })
	offer(g.hasPods(), 4, func() { g.replaceNode(g.busyNode) })
	offer(g.hasPods() && !g.nodeAdded, 3, g.addNode)
	actions[g.weighted(weights...)]()
}

func (g *generator) recreatePod() {
	p := pick(g, g.pods...)
	g.do("delete pod/%s%s", p.name, g.forceRarely())
	g.separate()
	g.apply(g.podFile(p))
}

// recreateClaim also recreates the claim's pods, since PVC protection keeps the claim until they are gone.
func (g *generator) recreateClaim() {
	claim := pick(g, g.claims...)
	targets, files := []string{"pvc/" + claim}, []file{g.claimFile(claim)}
	for _, p := range g.pods {
		if slices.Contains(p.claims, claim) {
			targets, files = append(targets, "pod/"+p.name), append(files, g.podFile(p))
		}
	}
	shuffle(g, targets)
	for _, target := range targets {
		g.do("delete %s", target)
	}
	g.separate()
	for _, f := range files {
		g.apply(f)
	}
}

func (g *generator) movePod() {
	p := &g.pods[0]
	g.do("delete pod/%s%s", p.name, g.forceRarely())
	g.separate()
	p.node = g.changeNode()
	g.apply(g.podFile(*p))
}

func (g *generator) scale() {
	most := 1
	if g.owner.stateful || g.accessMode == readWriteMany {
		most = 2
	}
	g.do("scale %s --replicas %d", g.owner.reference(), g.choices.Intn(g.owner.replicas))
	if !g.choices.OneIn(4) {
		g.separate()
		g.do("scale %s --replicas %d", g.owner.reference(), 1+g.choices.Intn(most))
	}
}

// rollOut does what "kubectl rollout restart" does. The line number makes each pod template differ from the last.
func (g *generator) rollOut() {
	g.do(`patch %s -p '{spec: {template: {metadata: {annotations: {restart: "%d"}}}}}'`, g.owner.reference(), len(g.commands))
}

func (g *generator) recreateOwner() {
	g.do("delete %s", g.owner.reference())
	g.separate()
	g.apply(g.ownerFile())
}
