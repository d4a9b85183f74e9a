package workload

// changeNode returns the node that the first pod is not on, and assumes from now on that the pod runs there.
func (g *generator) changeNode() string {
	g.twoNodes = true
	if g.busyNode == firstNode {
		g.busyNode = secondNode
	} else {
		g.busyNode = firstNode
	}
	return g.busyNode
}

func (g *generator) addNode() {
	g.nodeAdded = true
	g.do("node add %s", addedNode)
	if g.choices.OneIn(2) {
		// A pod may land there before the driver has registered.
		g.evict(g.busyNode)
	}
}

func (g *generator) drain() {
	node := g.busyNode
	g.changeNode()
	g.evict(node)
}

func (g *generator) evict(node string) {
	g.awaitNodes()
	g.do("cordon %s", node)
	g.do("delete pod --all")
	if len(g.pods) > 0 {
		g.separate()
	}
	for i := range g.pods {
		g.pods[i].node = ""
		g.apply(g.podFile(g.pods[i]))
	}
	g.separate()
	g.do("uncordon %s", node)
}

// outage stops a node and brings it back. There is no "settle" in between, because that would always wait until the
// pods are evicted and their volumes are force-detached.
func (g *generator) outage() {
	const outOfService = "node.kubernetes.io/out-of-service"
	node := g.busyNode
	g.awaitNodes()
	g.do("node stop %s", node)
	switch g.weighted(35, 25, 20, 20) {
	case 0:
		g.do("advance %s", pick(g, "5s", "1m"))
	case 1:
		g.do("delete pod --all")
		g.do("advance %s", pick(g, "5s", "1m"))
	case 2:
		g.do("advance 1m")
		g.do("taint node/%s %s=nodeshutdown:NoExecute", node, outOfService)
		g.do("advance 30s")
		g.startElsewhere()
		g.do("advance 10s")
		g.do("taint node/%s %s-", node, outOfService)
	case 3:
		g.do("advance 1m")
		g.do("delete pod --all --force")
		g.startElsewhere()
		g.do("advance 7m")
	}
	if g.choices.OneIn(4) {
		g.replaceNode(node)
	} else {
		g.do("node start %s", node)
	}
}

func (g *generator) replaceNode(node string) {
	g.nodeReplaced = true
	g.do("node replace %s", node)
}

// awaitNodes waits for a replaced node to register, since a cordon or a taint needs the Node object.
func (g *generator) awaitNodes() {
	if g.nodeReplaced && g.commands[len(g.commands)-1] != "settle" {
		g.do("settle")
	}
	g.nodeReplaced = false
}

// startElsewhere recreates the first pod on the other node, as a controller would if the pod had one.
func (g *generator) startElsewhere() {
	node := g.changeNode()
	if len(g.pods) > 0 {
		g.pods[0].node = node
		g.apply(g.podFile(g.pods[0]))
	}
}
