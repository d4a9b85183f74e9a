package workload

import (
	"fmt"
	"slices"
)

const (
	readWriteOnce    = "ReadWriteOnce"
	readWriteOncePod = "ReadWriteOncePod"
	readWriteMany    = "ReadWriteMany"
)

// objects describes the API objects of a workload. All its volumes have the same StorageClass, access mode and volume
// mode.
type objects struct {
	waitForConsumer, retain bool
	accessMode              string
	block                   bool
	// static adds a pre-provisioned PV that the claims can bind to.
	static bool

	claims []string
	pods   []pod
	owner  *owner
}

type pod struct {
	name              string
	claims            []string
	ephemeral, inline bool
	// node, if set, is the only one that the pod may run on.
	node string
}

// owner is a StatefulSet or a Deployment.
type owner struct {
	stateful                bool
	replicas                int
	whenDeleted, whenScaled string
	strategy                string
}

func (o *owner) reference() string {
	if o.stateful {
		return "sts/db"
	}
	return "deployment/web"
}

func (o *objects) hasPods() bool { return len(o.pods) > 0 || o.owner != nil }

func (o *objects) needsClass() bool {
	return len(o.claims) > 0 || o.owner != nil || slices.ContainsFunc(o.pods, func(p pod) bool { return p.ephemeral })
}

func (g *generator) drawObjects() {
	g.accessMode = []string{readWriteOnce, readWriteOncePod, readWriteMany}[g.weighted(76, 10, 14)]
	g.block, g.retain = g.choices.OneIn(8), g.choices.OneIn(8)
	switch g.weighted(51, 33, 5, 3, 5, 3) {
	case 0:
		g.drawClaims(g.weighted(84, 13, 3) + 1)
		g.drawPods(g.weighted(76, 20, 4) + 1)
	case 1:
		g.drawClaims(g.weighted(80, 15, 5) + 1)
	case 2:
		g.pods = []pod{{name: "p1", ephemeral: true}}
	case 3:
		g.drawClaims(g.weighted(70, 30))
		g.pods = []pod{{name: "p1", claims: g.claims, inline: true}}
	case 4:
		g.owner = &owner{
			stateful: true, replicas: g.weighted(75, 25) + 1,
			whenDeleted: pick(g, "Retain", "Delete"), whenScaled: pick(g, "Retain", "Delete"),
		}
	case 5:
		g.drawClaims(1)
		g.owner = &owner{replicas: 1, strategy: pick(g, "RollingUpdate", "Recreate")}
		if g.accessMode == readWriteOncePod {
			// A rolling update would wait for ever for its second pod.
			g.owner.strategy = "Recreate"
		}
	}
	// With WaitForFirstConsumer and no pod, nothing would happen.
	g.waitForConsumer = g.hasPods() && g.choices.OneIn(3)
	g.static = len(g.claims) > 0 && g.choices.OneIn(10)
}

func (g *generator) drawClaims(count int) {
	for i := range count {
		g.claims = append(g.claims, fmt.Sprintf("c%d", i+1))
	}
}

// drawPods distributes the claims over the pods. If there are more pods, some share a claim. If there are more
// claims, some pods have two.
func (g *generator) drawPods(count int) {
	for i := range count {
		p := pod{name: fmt.Sprintf("p%d", i+1), claims: []string{g.claims[i%len(g.claims)]}}
		if spare := i + count; spare < len(g.claims) {
			p.claims = append(p.claims, g.claims[spare])
		}
		g.pods = append(g.pods, p)
	}
}

// drawDriver draws the flags of the mock driver, from those that suit the objects.
func (g *generator) drawDriver() {
	flag := func(odds int, text string) bool {
		drawn := g.choices.OneIn(odds)
		if drawn {
			g.driverFlags = append(g.driverFlags, text)
		}
		return drawn
	}
	// A pre-provisioned PV has no topology, and a local volume cannot be shared between nodes.
	if !g.static && g.accessMode != readWriteMany {
		flag(10, "--local")
	}
	// One latency of each pair is within its caller's timeout, and one beyond it.
	latencies := [][2]string{{"CreateVolume=2s", "CreateVolume=12s"}, {"DeleteVolume=2s", "DeleteVolume=12s"}}
	if g.hasPods() {
		attaches := !flag(10, "--no-attach")
		if attaches {
			latencies = append(latencies,
				[2]string{"ControllerPublishVolume=2s", "ControllerPublishVolume=18s"},
				[2]string{"ControllerUnpublishVolume=2s", "ControllerUnpublishVolume=18s"})
			if len(g.pods) > 1 || g.owner != nil {
				flag(4, fmt.Sprintf("--attach-limit %d", g.mostClaimsOfAPod()))
			}
		}
		if !flag(10, "--no-stage") {
			latencies = append(latencies, [2]string{pick(g, "NodeStageVolume=2s", "NodeUnstageVolume=2s"),
				"NodeStageVolume=125s"})
		}
		// Without attachments, nothing would keep a single-node volume off a second node.
		if len(g.pods) > 1 && (attaches || g.accessMode != readWriteOnce) {
			g.twoNodes = g.choices.OneIn(2)
		}
	}
	if g.choices.OneIn(6) {
		g.driverFlags = append(g.driverFlags, "--latency "+pick(g, latencies...)[g.choices.Intn(2)])
	}
}

func (o *objects) mostClaimsOfAPod() int {
	most := 1
	for _, p := range o.pods {
		most = max(most, len(p.claims))
	}
	return most
}
