package requests

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

//go:embed kinds.yaml
var kindsFile []byte

// object is a decoded JSON object.
type object = map[string]any

// choices holds the values to try for each field, by dotted path.
type choices map[string][]any

type kind struct {
	Path           string
	Object         object
	Fields, Status choices
}

type catalog struct {
	Metadata choices
	Kinds    []kind
}

func loadCatalog() (catalog, error) {
	var c catalog
	err := yaml.UnmarshalStrict(kindsFile, &c)
	return c, err
}

// generator makes the requests of one sequence, which are all about one name of one kind.
type generator struct {
	kind
	metadata choices
	name     string
	random   *rand.Rand
	// applies says that the object is made by server-side apply, and may get more of them. The
	// simulator only guesses who owns the fields of an object that was made in another way.
	applies bool
	// stored is the object as last written, and nil while there is none.
	stored object
	// written numbers the steps that answered with the object, for $RV(n) and $UID(n).
	written []int
}

func newGenerator(c catalog, seed uint64) *generator {
	return &generator{
		kind: c.Kinds[seed%uint64(len(c.Kinds))], metadata: c.Metadata,
		name: fmt.Sprint("sequence-", seed), random: rand.New(rand.NewPCG(seed, 0)), applies: seed%3 == 0,
	}
}

func pick[T any](g *generator, from ...T) T { return from[g.random.IntN(len(from))] }

func (g *generator) oneIn(n int) bool { return g.random.IntN(n) == 0 }

func (g *generator) next() step {
	if g.stored == nil && !g.oneIn(5) {
		return g.create()
	}
	return pick(g, g.create, g.read, g.delete, g.delete, g.update, g.update, g.update,
		g.mergePatch, g.mergePatch, g.mergePatch, g.directivePatch, g.jsonPatch, g.jsonPatch, g.apply)()
}

// edit picks a field and a value for it, mostly from the part that the endpoint is for.
func (g *generator) edit(status bool) (path []string, value any) {
	from := pick(g, g.Fields, g.Fields, g.metadata)
	if g.Status != nil && status != g.oneIn(8) {
		from = g.Status
	}
	field := pick(g, slices.Sorted(maps.Keys(from))...)
	return strings.Split(field, "."), runtime.DeepCopyJSONValue(pick(g, from[field]...))
}

func (g *generator) edited(base object, status bool, edits int) object {
	for range edits {
		path, value := g.edit(status)
		set(base, path, value)
	}
	return base
}

// set sets a field, and creates the maps on the way to it. It does nothing if a list index does not exist.
func set(node any, path []string, value any) {
	switch node := node.(type) {
	case []any:
		if i, err := strconv.Atoi(path[0]); err == nil && i < len(node) {
			set(node[i], path[1:], value)
		}
	case object:
		if len(path) == 1 {
			node[path[0]] = value
			return
		}
		if _, err := strconv.Atoi(path[1]); err != nil && node[path[0]] == nil {
			node[path[0]] = object{}
		}
		set(node[path[0]], path[1:], value)
	}
}

func (g *generator) manifest() object {
	manifest := runtime.DeepCopyJSON(g.Object)
	manifest["metadata"] = object{"name": g.name}
	return manifest
}

// reference returns $RV(n) or $UID(n) for the latest answer, or sometimes for an older one.
func (g *generator) reference(what string) string {
	switch {
	case len(g.written) == 0:
		return ""
	case g.oneIn(4):
		return fmt.Sprintf("$%s(%d)", what, pick(g, g.written...))
	}
	return fmt.Sprintf("$%s(%d)", what, g.written[len(g.written)-1])
}

func (g *generator) endpoint() (path string, status bool) {
	if g.Status != nil && g.oneIn(3) {
		return g.Path + "/" + g.name + "/status", true
	}
	return g.Path + "/" + g.name, false
}

func (g *generator) write(method, path, contentType string, body any, query ...string) step {
	if g.oneIn(12) {
		query = append(query, pick(g, "dryRun=All", "dryRun=All", "fieldValidation=Strict", "fieldValidation=Ignore"))
	}
	if len(query) > 0 {
		path += "?" + strings.Join(query, "&")
	}
	encoded, _ := json.Marshal(body) // It is made of decoded JSON.
	return newStep(method, path, contentType, encoded)
}

func (g *generator) create() step {
	if g.applies {
		return g.apply()
	}
	return g.write(http.MethodPost, g.Path, runtime.ContentTypeJSON, g.edited(g.manifest(), false, g.random.IntN(4)))
}

func (g *generator) read() step {
	path, _ := g.endpoint()
	list := g.Path + "?fieldSelector=metadata.name%3D" + g.name
	return newStep(http.MethodGet, pick(g, path, list, list+"&labelSelector=tier"), "", nil)
}

func (g *generator) update() step {
	path, status := g.endpoint()
	body := g.manifest()
	if g.stored != nil && !g.oneIn(5) {
		body = runtime.DeepCopyJSON(g.stored)
		// The two servers' clocks differ, so each is left to fill in its own times.
		for _, field := range []string{"managedFields", "creationTimestamp", "deletionTimestamp"} {
			delete(body["metadata"].(object), field)
		}
		if status, ok := body["status"].(object); ok {
			delete(status, "lastPhaseTransitionTime")
		}
		set(body, []string{"metadata", "uid"}, g.reference("UID"))
	}
	set(body, []string{"metadata", "resourceVersion"}, pick(g, g.reference("RV"), g.reference("RV"), ""))
	return g.write(http.MethodPut, path, runtime.ContentTypeJSON, g.edited(body, status, g.random.IntN(3)))
}

func (g *generator) mergePatch() step {
	path, status := g.endpoint()
	patch := g.edited(object{}, status, 1+g.random.IntN(2))
	if g.oneIn(5) {
		set(patch, []string{"metadata", "resourceVersion"}, g.reference("RV"))
	}
	if g.oneIn(12) {
		set(patch, []string{"metadata", "uid"}, g.reference("UID"))
	}
	return g.write(http.MethodPatch, path, string(pick(g, types.MergePatchType, types.StrategicMergePatchType)), patch)
}

func (g *generator) directivePatch() step {
	finalizer := pick(g, "example.com/a", "example.com/b", "kubernetes.io/pv-protection", "kubernetes.io/pvc-protection", "orphan")
	return g.write(http.MethodPatch, g.Path+"/"+g.name, string(types.StrategicMergePatchType), object{"metadata": pick(g,
		object{"$deleteFromPrimitiveList/finalizers": []string{finalizer}},
		object{"$setElementOrder/finalizers": []string{finalizer}, "finalizers": []string{finalizer}},
		object{"labels": object{"$patch": pick(g, "replace", "delete", "unheard")}},
		object{"finalizers": nil},
	)})
}

func (g *generator) jsonPatch() step {
	path, status := g.endpoint()
	var operations []object
	if g.oneIn(5) {
		operations = append(operations, object{"op": "test", "path": "/metadata/resourceVersion", "value": g.reference("RV")})
	}
	field, value := g.edit(status)
	operation := object{"op": pick(g, "add", "add", "replace"), "path": "/" + strings.Join(field, "/"), "value": value}
	if value == nil {
		operation["op"] = "remove"
	}
	return g.write(http.MethodPatch, path, string(types.JSONPatchType), append(operations, operation))
}

func (g *generator) apply() step {
	if !g.applies {
		return g.mergePatch()
	}
	path, status := g.endpoint()
	return g.write(http.MethodPatch, path, string(types.ApplyYAMLPatchType), g.edited(g.manifest(), status, g.random.IntN(3)),
		"fieldManager="+pick(g, "first", "second"), "force="+pick(g, "true", "false"))
}

func (g *generator) delete() step {
	options := pick(g, object{}, object{}, object{},
		object{"gracePeriodSeconds": pick(g, 0, 10, 600)},
		object{"propagationPolicy": pick(g, "Background", "Foreground", "Orphan", "Sideways")},
		object{"preconditions": object{"uid": g.reference("UID")}},
		object{"preconditions": object{"resourceVersion": g.reference("RV")}},
		object{"dryRun": []string{"All"}},
	)
	options["kind"], options["apiVersion"] = "DeleteOptions", "v1"
	body, _ := json.Marshal(options) // It is made of strings and numbers.
	path := g.Path + "/" + g.name
	if g.oneIn(6) {
		path = g.Path + "?fieldSelector=metadata.name%3D" + g.name
	}
	return newStep(http.MethodDelete, path, runtime.ContentTypeJSON, body)
}
