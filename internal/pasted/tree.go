package pasted

import (
	"strings"
	"unicode"
)

// node is a field, or an item of a list. It has a value or children.
type node struct {
	key, value string
	// quoted is set for a value that is a string whatever it looks like.
	quoted   bool
	isItem   bool
	children []*node
	line     int
	// misfit is set by fillField for a field whose value is not of its type, and is no placeholder either.
	misfit bool
}

func (n *node) firstMisfit() *node {
	if n.misfit {
		return n
	}
	for _, child := range n.children {
		if found := child.firstMisfit(); found != nil {
			return found
		}
	}
	return nil
}

// normalized makes the spellings of a field equal: "nodeName" in YAML, and "Node Name" in a description.
func normalized(key string) string {
	return strings.Map(func(c rune) rune {
		if c == ' ' {
			return -1
		}
		return unicode.ToLower(c)
	}, key)
}

func (n *node) child(key string) *node {
	if n == nil {
		return nil
	}
	for _, child := range n.children {
		if child.key == key || strings.EqualFold(strings.ReplaceAll(child.key, " ", ""), key) {
			return child
		}
	}
	return nil
}

// at gives the node at a path such as "spec.nodeName", or nil.
func (n *node) at(path string) *node {
	for key := range strings.SplitSeq(path, ".") {
		n = n.child(key)
	}
	return n
}

// text gives the value at a path, or "".
func (n *node) text(path string) string {
	if found := n.at(path); found != nil {
		return found.value
	}
	return ""
}

// ensure is at, but makes the nodes that are missing.
func (n *node) ensure(path string) *node {
	for key := range strings.SplitSeq(path, ".") {
		next := n.child(key)
		if next == nil {
			next = n.add(&node{key: key})
		}
		n = next
	}
	return n
}

func (n *node) add(child *node) *node {
	n.children = append(n.children, child)
	return child
}

// set ignores an empty value. It returns n.
func (n *node) set(path, value string) *node {
	if value != "" {
		field := n.ensure(path)
		field.value, field.quoted = value, true
	}
	return n
}

// addItem appends an item to the list at a path.
func (n *node) addItem(path, value string) *node {
	return n.ensure(path).add(&node{isItem: true, value: value})
}

// addEntry adds to the map at a path. Unlike a step of a path, its key may have dots.
func (n *node) addEntry(path, key, value string) {
	n.ensure(path).add(&node{key: key, value: value, quoted: true})
}

// move gives a field another path, if the field is there.
func (n *node) move(from, to string) {
	if old := n.at(from); old != nil && n.at(to) == nil {
		moved := n.ensure(to)
		moved.value, moved.quoted, moved.children = old.value, old.quoted, old.children
		old.key = ""
	}
}

// extend adds a further line to a value. Each copies the value, so one that is longer than any message stays as it is.
func (n *node) extend(text string) {
	if len(n.value) < 16<<10 {
		n.value += text
	}
}

func (n *node) isNull() bool {
	return len(n.children) == 0 && !n.quoted && (n.value == "" || n.value == "null" || n.value == "~" || n.value == "<nil>")
}
