package manifest

import (
	"iter"
	"regexp"
	"slices"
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
	if o.outline == nil {
		return o.Line
	}
	return o.offset + o.outline.lineOf(pathStep.FindAllString(fieldPath, -1))
}

// outline has the lines of a value's fields or items. It is a tenth of the size of the parser's nodes.
type outline struct {
	// name is the key or the index at which the value stands, and line that of the key.
	name  string
	line  int
	parts []outline
}

func outlineOf(node *yaml.Node) *outline { return &outline{line: node.Line, parts: partsOf(node)} }

// partsOf lists the parts so that the last one with a name is the one that counts; see child.
func partsOf(node *yaml.Node) (parts []outline) {
	node = resolve(node)
	if node.Kind == yaml.SequenceNode {
		for i, item := range node.Content {
			parts = append(parts, outline{strconv.Itoa(i), item.Line, partsOf(item)})
		}
	}
	for key, content := range pairs(node) {
		if key.Tag != mergeTag {
			parts = append(parts, outline{resolve(key).Value, key.Line, partsOf(content)})
			continue
		}
		for _, mapping := range slices.Backward(mergedMappings(content)) {
			parts = append(parts, partsOf(mapping)...)
		}
	}
	return parts
}

func (o *outline) part(name string) *outline {
	for i := len(o.parts) - 1; i >= 0; i-- {
		if o.parts[i].name == name {
			return &o.parts[i]
		}
	}
	return nil
}

func (o *outline) lineOf(steps path) int {
	for _, step := range steps {
		name, isKey := strings.CutPrefix(step, "[")
		if isKey {
			name = strings.TrimSuffix(name, "]")
		}
		next := o.part(name)
		// Validation says spec.resources[storage] for spec.resources.requests[storage].
		if requests := o.part("requests"); next == nil && isKey && requests != nil {
			next = requests.part(name)
		}
		if next == nil {
			break
		}
		o = next
	}
	return o.line
}

func mergedMappings(content *yaml.Node) []*yaml.Node {
	if content.Kind == yaml.SequenceNode {
		return content.Content
	}
	return []*yaml.Node{content}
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
		for _, mapping := range mergedMappings(content) {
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
