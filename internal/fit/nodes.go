package fit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Node is a machine, with the labels that its kubelet would not give it.
type Node struct {
	Name   string
	Labels map[string]string
}

// kubeletLabels are those that every simulated node has, unless it is given other values.
var kubeletLabels = labels.Set{
	corev1.LabelOSStable: "linux", "beta.kubernetes.io/os": "linux", corev1.LabelArchStable: "amd64", "beta.kubernetes.io/arch": "amd64",
}

// pool is a group of nodes that have the same labels, apart from their names and zones.
type pool struct {
	labels  labels.Set
	members []demand
}

// poolsFor makes as few pools as it can: a demand joins the first that can meet it and all its earlier members.
func poolsFor(d *demands) (pools []*pool) {
	pools = []*pool{{labels: kubeletLabels, members: []demand{{nodes: nodesFor(d.pods)}}}}
	for _, each := range d.list {
		at := slices.IndexFunc(pools, func(p *pool) bool {
			merged := withLabelsFor(p.labels, each.other)
			return satisfies(merged, each.other) && !slices.ContainsFunc(p.members, func(member demand) bool { return !satisfies(merged, member.other) })
		})
		switch {
		case at >= 0:
			pools[at].labels, pools[at].members = withLabelsFor(pools[at].labels, each.other), append(pools[at].members, each)
		case satisfies(withLabelsFor(kubeletLabels, each.other), each.other):
			pools = append(pools, &pool{withLabelsFor(kubeletLabels, each.other), []demand{each}})
		}
	}
	return pools
}

// zonesFor gives one zone without a name if nothing is about zones. Otherwise there are at least two, since a single zone
// would hide every conflict between a volume's zone and its pod's.
func (p *planner) zonesFor(d *demands) []string {
	wanted := 2
	for _, each := range d.list {
		wanted = max(wanted, each.zones)
	}
	wanted = cmp.Or(p.Zones, max(wanted, len(d.zones)))
	if len(d.zoneKeys) == 0 && p.Zones == 0 {
		return []string{""}
	}
	zones := slices.Clone(d.zones)
	for i := 1; len(zones) < min(wanted, MaxNodes); i++ {
		zones = appendNew(zones, fmt.Sprintf("zone-%d", i))
	}
	return zones[:min(wanted, len(zones))]
}

// MaxNodes bounds the nodes of a cluster, each of which has a kubelet and a plugin of each driver.
const MaxNodes = 2000

func (d demand) allows(zone string) bool {
	return satisfies(labels.Set{corev1.LabelTopologyZone: zone}, d.zone)
}

// place is a node that has no labels yet, and perhaps no name.
type place struct {
	pool       *pool
	name, zone string
}

func (p *planner) chooseNodes() {
	d := p.demands()
	zones, nodes := p.zonesFor(d), p.Existing.Nodes
	if own := all[*corev1.Node](p); nodes == nil && len(own) > 0 && p.Options.Nodes == 0 {
		for _, node := range own {
			nodes = append(nodes, Node{node.Name, node.Labels})
		}
		p.Plan.Nodes = nodes
	}
	if nodes != nil && p.Options.Nodes+p.Zones > 0 {
		p.Conflicts = append(p.Conflicts, "--nodes and --zones: the cluster's nodes have been chosen already")
	}
	if nodes == nil {
		nodes = p.inventNodes(d, zones)
		p.Plan.Nodes, p.GuessedNodes = nodes, p.Options.Nodes == 0
	}
	for i := range p.Plan.Mocks {
		if mock := &p.Plan.Mocks[i]; mock.Config.TopologyKey == corev1.LabelHostname {
			p.useNodeNames(mock.Config, nodes)
		} else if mock.isZonal() {
			mock.Config.Zones = map[string]string{}
			for n, node := range nodes {
				mock.Config.Zones[node.Name] = cmp.Or(node.Labels[mock.Config.TopologyKey], node.Labels[corev1.LabelTopologyZone], zones[n%len(zones)])
			}
		}
	}
}

func (p *planner) inventNodes(d *demands, zones []string) (nodes []Node) {
	pools := poolsFor(d)
	places := namedPlaces(d.names, pools, zones)
	// A pod can outlive its node only if there is another that reaches its volumes.
	least := 1
	if len(zones) == 1 || slices.ContainsFunc(p.Plan.Mocks, Mock.isZonal) {
		least = 2
	}
	for _, each := range pools {
		places = append(places, each.missingPlaces(places, zones, least)...)
	}
	for i := len(places); i < p.Options.Nodes; i++ {
		places = append(places, place{pool: pools[0], zone: zones[i%len(zones)]})
	}
	places = places[:min(len(places), cmp.Or(p.Options.Nodes, MaxNodes))]

	number := 0
	var used []string
	for _, each := range places {
		for each.name == "" {
			number++
			if name := fmt.Sprintf("node-%d", number); !slices.Contains(d.names, name) {
				each.name = name
			}
		}
		nodes, used = append(nodes, each.node(d)), appendNew(used, each.zone)
	}
	p.SeveralPools = len(pools) > 1
	p.assume("%s", describeNodes(nodes, used, d))
	return nodes
}

// namedPlaces puts each node that the manifests name where the first object that names it wants it.
func namedPlaces(names []string, pools []*pool, zones []string) (places []place) {
	for i, name := range names {
		if !isName(nodeName(name)) {
			continue
		}
		found := place{pools[0], name, zones[i%len(zones)]}
		for _, each := range slices.Backward(pools) {
			for _, member := range slices.Backward(each.members) {
				if !slices.Contains(member.names, name) {
					continue
				}
				if len(member.other) > 0 {
					found.pool = each
				}
				if at := slices.IndexFunc(zones, member.allows); at >= 0 && !member.allows(found.zone) {
					found.zone = zones[at]
				}
			}
		}
		places = append(places, found)
	}
	return places
}

// nodeName is the name of the node that has a hostname label.
func nodeName(hostname string) string { return strings.ReplaceAll(strings.ToLower(hostname), "_", "-") }

// missingPlaces takes the zones in turn, so that the first few nodes are spread over them.
func (p *pool) missingPlaces(named []place, zones []string, least int) (places []place) {
	missing := map[string]int{}
	for _, zone := range zones {
		missing[zone] = least
	}
	for _, member := range p.members {
		allowed := slices.DeleteFunc(slices.Clone(zones), func(zone string) bool { return !member.allows(zone) })
		for _, zone := range allowed {
			if len(member.names) == 0 {
				missing[zone] = max(missing[zone], (min(member.nodes, MaxNodes)+len(allowed)-1)/len(allowed))
			}
		}
	}
	for _, each := range named {
		if each.pool == p {
			missing[each.zone]--
		}
	}
	for round := range max(slices.Max(slices.Collect(maps.Values(missing))), 0) {
		for _, zone := range zones {
			if round < missing[zone] {
				places = append(places, place{pool: p, zone: zone})
			}
		}
	}
	return places
}

func (p place) node(d *demands) Node {
	set := labels.Set{}
	for _, key := range d.uniqueKeys {
		set[key] = p.name
	}
	if p.zone != "" {
		for _, key := range append(slices.Clip(d.zoneKeys), corev1.LabelTopologyZone) {
			set[key] = p.zone
		}
	}
	for key, value := range p.pool.labels {
		if usual, has := kubeletLabels[key]; !has || usual != value {
			set[key] = value
		}
	}
	if p.name != nodeName(p.name) {
		set[corev1.LabelHostname] = p.name
	}
	return Node{nodeName(p.name), set}
}

func describeNodes(nodes []Node, zones []string, d *demands) string {
	text, flags := fmt.Sprintf("%d nodes", len(nodes)), "--nodes"
	if len(nodes) == 1 {
		text = "1 node"
	}
	if zones[0] != "" {
		text, flags = text+" in "+few(zones), "--nodes, --zones"
	}
	if named := d.names[:min(len(d.names), len(nodes))]; len(named) > 0 {
		text += ", among them " + few(named)
	}
	var others []string
	for _, node := range nodes {
		for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
			if !isZoneKey(key) && !slices.Contains(d.zoneKeys, key) && !isNodeKey(key) {
				others = appendNew(others, key)
			}
		}
	}
	if len(others) > 0 {
		text += ", labelled with " + few(others)
	}
	return text + " (" + flags + ")"
}

// few lists the first of some names.
func few(names []string) string {
	const most = 4
	if len(names) > most {
		names = append(slices.Clone(names[:most-1]), fmt.Sprintf("%d more", len(names)-most+1))
	}
	if len(names) == 1 {
		return names[0]
	}
	return strings.Join(names[:len(names)-1], ", ") + " and " + names[len(names)-1]
}
