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

// The real server has no such checks. They refuse quantities that would take so long to parse that the simulation would
// stall.

// checkBodyQuantities must be called before a body is decoded, because decoding parses the quantities.
func checkBodyQuantities(body []byte, serializer runtime.SerializerInfo, wanted schema.GroupVersionKind) error {
	if serializer.MediaType == runtime.ContentTypeYAML {
		// YAML can spell a string in many ways, so it is checked as JSON. If it is not YAML, the decoder will report
		// that.
		body, _ = yaml.YAMLToJSON(body)
	}
	return quantity.Check(body, func(altered []byte) error {
		_, _, err := serializer.Serializer.Decode(altered, &wanted, nil)
		return err
	})
}

// mayBringBadQuantity is a quick test that saves most patches from being decoded twice. Stored quantities are within
// the limit, so only the patch matters. But it can hide a quantity with an escape, or copy one from an annotation.
func (c *call) mayBringBadQuantity() bool {
	return c.kind.Untyped == nil &&
		(quantity.Suspect(c.Patch) || bytes.ContainsRune(c.Patch, '\\') || bytes.Contains(c.Patch, []byte(`"from"`)))
}

func (c *call) checkQuantities(document []byte) error {
	if !c.mayBringBadQuantity() {
		return nil
	}
	err := quantity.Check(document, func(altered []byte) error {
		return strictjson.UnmarshalCaseSensitivePreserveInts(altered, c.kind.New())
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
