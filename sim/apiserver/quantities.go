package apiserver

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/csisim/csisim/internal/quantity"
	"github.com/csisim/csisim/sim/apiserver/internal/kinds"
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
	if serializer.EncodesAsText && !hasSuspectValue(body) {
		return nil
	}
	return quantity.Check(body, func(altered []byte) error {
		_, _, err := serializer.Serializer.Decode(altered, &wanted, nil)
		return err
	})
}

func checkDocumentQuantities(document []byte, kind *kinds.Kind) error {
	if !hasSuspectValue(document) {
		return nil
	}
	return quantity.Check(document, func(altered []byte) error {
		return strictjson.UnmarshalCaseSensitivePreserveInts(altered, kind.New())
	})
}

// hasSuspectValue reports whether a whole value in a JSON document may be a quantity beyond the limit. A name such as
// "node-1234" only seems to end in an exponent, and must not change the error for a quantity that is malformed.
func hasSuspectValue(document []byte) bool {
	if !quantity.Suspect(document) {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if err != nil {
			return !errors.Is(err, io.EOF)
		}
		value := strings.TrimSpace(fmt.Sprint(token))
		if strings.Trim(value, "+-.0123456789eEinumkKMGTP") == "" && quantity.Suspect([]byte(value)) {
			return true
		}
	}
}

// mayBringBadQuantity is a quick test that saves most patches from being decoded twice. Stored quantities are within
// the limit, so only the patch matters. But it can hide a quantity with an escape, or copy one from an annotation.
func (c *call) mayBringBadQuantity() bool {
	return c.resource.rules.Untyped == nil &&
		(quantity.Suspect(c.Patch) || bytes.ContainsRune(c.Patch, '\\') || bytes.Contains(c.Patch, []byte(`"from"`)))
}

func (c *call) checkQuantities(document []byte) error {
	if !c.mayBringBadQuantity() {
		return nil
	}
	if err := checkDocumentQuantities(document, c.resource.rules); err != nil {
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
