package apiserver

import (
	"bytes"

	"go.yaml.in/yaml/v3"
)

// expandsTooFar reports whether expanding its aliases would take a YAML body over the size limit. The decoder limits
// how many nodes aliases add, but not how long those nodes are.
func expandsTooFar(body []byte) bool {
	var root yaml.Node
	// If the body is not YAML, the decoder will report that.
	if !bytes.Contains(body, []byte("*")) || yaml.Unmarshal(body, &root) != nil {
		return false
	}
	anchors := map[*yaml.Node]int{}
	var measure func(*yaml.Node) int
	measure = func(node *yaml.Node) int {
		if node.Kind == yaml.AliasNode {
			return anchors[node.Alias]
		}
		size := 1 + len(node.Value)
		for _, child := range node.Content {
			size = min(size+measure(child), maxBodyBytes+1)
		}
		if node.Anchor != "" {
			anchors[node] = size
		}
		return size
	}
	return measure(&root) > maxBodyBytes
}
