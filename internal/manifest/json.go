package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"go.yaml.in/yaml/v3"
)

// splitJSON returns the consecutive JSON values in a section. It stops as soon as there are more than maxObjects.
func splitJSON(s section) ([]json.RawMessage, error) {
	decoder := json.NewDecoder(bytes.NewReader(s.text))
	var values []json.RawMessage
	for {
		start := int(decoder.InputOffset())
		var value json.RawMessage
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) || len(values) > maxObjects {
			return values, nil
		}
		if err != nil {
			// Unlike the decoder, Unmarshal has an offset for text that ends early.
			var syntax *json.SyntaxError
			if errors.As(json.Unmarshal(s.text[start:], &value), &syntax) {
				start, err = start+max(int(syntax.Offset)-1, 0), syntax
			}
			return nil, s.errorf(lineAt(s.text, start), "invalid JSON: %v", err)
		}
		values = append(values, value)
	}
}

func (r *reader) readJSON(s section, values []json.RawMessage) error {
	tokens := jsonTokens{decoder: json.NewDecoder(bytes.NewReader(s.text)), text: s.text, line: 1}
	tokens.decoder.UseNumber()
	for _, value := range values {
		node, err := tokens.node()
		if err != nil {
			return s.errorf(tokens.line, "invalid JSON: %v", err)
		}
		if err := r.checkStructure(s, node); err != nil {
			return err
		}
		if err := r.addDocument(s, node, value); err != nil {
			return err
		}
	}
	return nil
}

// jsonTokens builds yaml.Nodes with the line numbers of JSON values. The YAML parser cannot do that, because it
// rejects some valid JSON, such as "\/" and surrogate pairs.
type jsonTokens struct {
	decoder *json.Decoder
	text    []byte
	offset  int
	line    int
}

func (t *jsonTokens) node() (*yaml.Node, error) {
	token, err := t.decoder.Token()
	if err != nil {
		return nil, err
	}
	end := int(t.decoder.InputOffset())
	t.line += bytes.Count(t.text[t.offset:end], newline)
	t.offset = end

	node := &yaml.Node{Kind: yaml.ScalarNode, Line: t.line}
	switch token {
	case json.Delim('{'):
		node.Kind = yaml.MappingNode
	case json.Delim('['):
		node.Kind = yaml.SequenceNode
	default:
		node.Value, _ = token.(string)
		return node, nil
	}
	for t.decoder.More() {
		child, err := t.node()
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	_, err = t.decoder.Token()
	return node, err
}
