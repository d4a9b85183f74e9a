package manifest

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"
)

// nodeBytes is the size that a node counts for, in addition to its text, each time an alias repeats it.
const nodeBytes = 32

// expandedSize is the size of a node with its aliases expanded.
type expandedSize struct{ bytes, depth int }

// structureChecker checks a document before any parser expands its aliases, which could take exponential space.
type structureChecker struct {
	section    section
	aliasBytes *int
	anchors    map[*yaml.Node]expandedSize
}

// checkStructure rejects duplicate keys, and documents that exceed the limits on nesting and aliases.
func (r *reader) checkStructure(s section, root *yaml.Node) error {
	_, err := structureChecker{s, &r.aliasBytes, map[*yaml.Node]expandedSize{}}.measure(root, 0)
	return err
}

// PatchToJSON reads a patch in YAML or JSON, within the limits of a manifest.
func PatchToJSON(text []byte) ([]byte, error) {
	if len(text) > maxObjectSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxObjectSize>>20)
	}
	if (section{text: text}).isLong() {
		return nil, fmt.Errorf("it has more fields and list items than the limit of %d", maxDocumentEntries)
	}
	// If this parser fails, YAMLToJSON below reports the error.
	if root, err := parseYAML(text); err == nil && root != nil {
		if err := new(reader).checkStructure(section{text, Source{File: "patch"}}, root); err != nil {
			return nil, err
		}
	}
	data, err := kubeyaml.YAMLToJSON(text)
	if err != nil {
		return nil, errors.New(withoutValues(err.Error()))
	}
	return data, nil
}

func (s section) tooDeep(line int) error {
	return s.at.errorf(line, "nesting is deeper than the limit of %d levels", maxDepth)
}

func (c structureChecker) measure(node *yaml.Node, depth int) (expandedSize, error) {
	if depth > maxDepth {
		return expandedSize{}, c.section.tooDeep(node.Line)
	}
	if node.Kind == yaml.AliasNode {
		return c.measureAlias(node, depth)
	}
	if node.Kind == yaml.MappingNode {
		if err := c.checkKeys(node, depth); err != nil {
			return expandedSize{}, err
		}
	}
	total := expandedSize{bytes: nodeBytes + len(node.Value)}
	for _, child := range node.Content {
		size, err := c.measure(child, depth+1)
		if err != nil {
			return expandedSize{}, err
		}
		total = expandedSize{total.bytes + size.bytes, max(total.depth, size.depth+1)}
	}
	if node.Anchor != "" {
		c.anchors[node] = total
	}
	return total, nil
}

func (c structureChecker) measureAlias(node *yaml.Node, depth int) (expandedSize, error) {
	size, complete := c.anchors[node.Alias]
	*c.aliasBytes += size.bytes
	switch {
	case !complete:
		return expandedSize{}, c.section.errorf(node.Line, "alias *%s is inside its own anchor", node.Value)
	case *c.aliasBytes > maxAliasBytes:
		return expandedSize{}, c.section.errorf(node.Line, "aliases expand beyond the limit of %d MiB", maxAliasBytes>>20)
	case depth+size.depth > maxDepth:
		return expandedSize{}, c.section.tooDeep(node.Line)
	}
	return size, nil
}

func (c structureChecker) checkKeys(mapping *yaml.Node, depth int) error {
	first := map[string]int{}
	for written := range pairs(mapping) {
		key := resolve(written)
		if key.Kind != yaml.ScalarNode {
			return c.section.errorf(written.Line, "a key must be a string")
		}
		if line, seen := first[key.Value]; seen && key.Tag != mergeTag {
			hint := ""
			if depth == 0 && (key.Value == "apiVersion" || key.Value == "kind") {
				hint = "; is a --- line missing between two objects?"
			}
			return c.section.errorf(written.Line,
				"duplicate key %q, first on line %d%s", quotableKey(key.Value), c.section.at.Line+line, hint)
		}
		first[key.Value] = written.Line
	}
	return nil
}
