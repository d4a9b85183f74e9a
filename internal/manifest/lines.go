package manifest

import (
	"iter"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const mergeTag = "!!merge"

// path leads to a value. Its steps are written as the API server writes them:
// "name" for a field, "[name]" for a map key or a list index.
type path []string

var pathStep = regexp.MustCompile(`\[[^\]]*\]|[^.\[]+`)

func (p path) String() string {
	var text strings.Builder
	for i, step := range p {
		if i > 0 && !strings.HasPrefix(step, "[") {
			text.WriteByte('.')
		}
		if key, isKey := strings.CutPrefix(step, "["); isKey {
			step = "[" + quotableKey(strings.TrimSuffix(key, "]")) + "]"
		} else {
			step = quotableKey(step)
		}
		text.WriteString(step)
	}
	return text.String()
}

func (p path) field(name string) path { return append(p[:len(p):len(p)], name) }
func (p path) key(name string) path   { return p.field("[" + name + "]") }

// LineOf gives the line in File of a field that the API server names, such as
// spec.accessModes[0] or metadata.labels[foo]. For a field that was not written
// it gives the line of the closest parent.
func (o Object) LineOf(fieldPath string) int {
	if o.node == nil {
		return o.Line
	}
	return o.offset + lineOf(o.node, pathStep.FindAllString(fieldPath, -1))
}

func lineOf(node *yaml.Node, steps path) int {
	line := node.Line
	for _, step := range steps {
		name, isKey := strings.CutPrefix(step, "[")
		if isKey {
			name = strings.TrimSuffix(name, "]")
		}
		start, value := child(node, name)
		if start == nil && isKey {
			// Validation says spec.resources[storage] for spec.resources.requests[storage].
			if _, requests := child(node, "requests"); requests != nil {
				start, value = child(requests, name)
			}
		}
		if start == nil {
			break
		}
		line, node = start.Line, value
	}
	return line
}

// child returns the key and the value of a mapping's entry. For a list it returns the item as both.
func child(node *yaml.Node, name string) (start, value *yaml.Node) {
	node = resolve(node)
	if node.Kind == yaml.SequenceNode {
		if index, err := strconv.Atoi(name); err == nil && index >= 0 && index < len(node.Content) {
			return node.Content[index], node.Content[index]
		}
		return nil, nil
	}
	// As in kubectl's parser, the last key or "<<" merge wins. Within one merge, the first mapping that has the key
	// wins.
	for key, content := range pairs(node) {
		if key.Tag != mergeTag {
			if resolve(key).Value == name {
				start, value = key, content
			}
			continue
		}
		merged := []*yaml.Node{content}
		if content.Kind == yaml.SequenceNode {
			merged = content.Content
		}
		for _, mapping := range merged {
			if mergedKey, mergedValue := child(mapping, name); mergedKey != nil {
				start, value = mergedKey, mergedValue
				break
			}
		}
	}
	return start, value
}

func pairs(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
			if !yield(mapping.Content[i], mapping.Content[i+1]) {
				return
			}
		}
	}
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
