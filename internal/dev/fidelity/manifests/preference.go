package manifests

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// preference breaks the real scheduler's ties in favor of the simulator's choice. The real scheduler still filters
// the nodes, so a pod gets the same node on both sides only if that node meets all of its constraints.
type preference struct {
	mutex sync.Mutex
	// unused holds the simulator's nodes by a pod's namespace and stable name, less those that a real pod has taken.
	unused map[string][]string
	// taken holds the node of each real pod that has been asked about.
	taken map[string]string
}

func newPreference(simulated []corev1.Pod) *preference {
	p := &preference{unused: map[string][]string{}, taken: map[string]string{}}
	for _, pod := range simulated {
		if key := pod.Namespace + "/" + stableName(&pod); pod.Spec.NodeName != "" {
			p.unused[key] = append(p.unused[key], pod.Spec.NodeName)
		}
	}
	return p
}

func (p *preference) nodeFor(pod *corev1.Pod) string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	name, key := pod.Namespace+"/"+pod.Name, pod.Namespace+"/"+stableName(pod)
	if nodes := p.unused[key]; p.taken[name] == "" && len(nodes) > 0 {
		p.taken[name], p.unused[key] = nodes[0], nodes[1:]
	}
	return p.taken[name]
}
