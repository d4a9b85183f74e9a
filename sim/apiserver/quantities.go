package apiserver

import (
	"bytes"
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/csisim/csisim/internal/quantity"
)

// checkBodyQuantities comes before a body is decoded, since decoding alone can stall.
func checkBodyQuantities(body []byte, serializer runtime.SerializerInfo, wanted schema.GroupVersionKind) error {
	if serializer.MediaType == runtime.ContentTypeYAML {
		// YAML can spell a string in many ways. What is not YAML is for the decoder to refuse.
		body, _ = yaml.YAMLToJSON(body)
	}
	return quantity.Check(body, func(misspelt []byte) error {
		_, _, err := serializer.Serializer.Decode(misspelt, &wanted, nil)
		return err
	})
}

// mayBringBadQuantity spares most patches a second decoding: what is stored is within the limit.
// A patch can still hide a quantity behind an escape, or copy one from an annotation.
func (c *call) mayBringBadQuantity() bool {
	return c.kind.Untyped == nil &&
		(quantity.Suspect(c.Patch) || bytes.ContainsRune(c.Patch, '\\') || bytes.Contains(c.Patch, []byte(`"from"`)))
}

func (c *call) checkQuantities(document []byte) error {
	if !c.mayBringBadQuantity() {
		return nil
	}
	err := quantity.Check(document, func(misspelt []byte) error {
		return strictjson.UnmarshalCaseSensitivePreserveInts(misspelt, c.kind.New())
	})
	if err != nil {
		return badRequest("error decoding patch: %v", err)
	}
	return nil
}

func (c *call) checkQuantitiesOf(fields map[string]any) error {
	if !c.mayBringBadQuantity() {
		return nil
	}
	document, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	return c.checkQuantities(document)
}
