package apiserver

import (
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/csisim/csisim/sim/apiserver/internal/kinds"
)

// catalog indexes the resources that a server serves. It never changes, so servers share it.
type catalog struct {
	resources  []*Resource
	byName     map[string]*Resource
	byResource map[schema.GroupVersionResource]*Resource
	byKind     map[schema.GroupVersionKind]*Resource
}

var builtIn = sync.OnceValue(func() *catalog { return newCatalog(kinds.BuiltIn()) })

var traceNames = map[string]string{
	"PersistentVolume":      "pv",
	"PersistentVolumeClaim": "pvc",
	"StorageClass":          "sc",
	"VolumeAttachment":      "va",
}

func newCatalog(served []*kinds.Kind) *catalog {
	c := &catalog{
		byName:     map[string]*Resource{},
		byResource: map[schema.GroupVersionResource]*Resource{},
		byKind:     map[schema.GroupVersionKind]*Resource{},
	}
	for _, kind := range served {
		singular := strings.ToLower(kind.Kind)
		resource := &Resource{GroupVersionResource: kind.GroupVersionResource, Kind: kind.Kind, Namespaced: kind.Namespaced, Short: singular, rules: kind}
		if short, ok := traceNames[kind.Kind]; ok {
			resource.Short = short
		}
		c.resources = append(c.resources, resource)
		c.byResource[kind.GroupVersionResource] = resource
		c.byKind[kind.GroupVersionKind()] = resource
		for _, name := range append([]string{kind.Resource, singular, resource.Short}, kind.ShortNames...) {
			for _, suffix := range []string{"", "." + kind.Group, "." + kind.Version + "." + kind.Group} {
				// The first to claim a name keeps it: "events" are the core group's.
				if c.byName[name+suffix] == nil {
					c.byName[name+suffix] = resource
				}
			}
		}
	}
	return c
}

// Lookup finds a resource by any name that kubectl accepts (plural, singular, kind or short name,
// with or without a group), or by its Short name.
func (s *Server) Lookup(name string) (*Resource, bool) {
	resource, ok := s.catalog.byName[strings.ToLower(name)]
	return resource, ok
}

// ResourceFor finds the resource that a request names.
func (s *Server) ResourceFor(name schema.GroupVersionResource) (*Resource, bool) {
	resource, ok := s.catalog.byResource[name]
	return resource, ok
}

// ResourceForKind finds the resource that stores a kind.
func (s *Server) ResourceForKind(kind schema.GroupVersionKind) (*Resource, bool) {
	resource, ok := s.catalog.byKind[kind]
	return resource, ok
}

// Resources returns every resource in a fixed order, the core group first. Events appear twice,
// as core and as events.k8s.io, and both show the same objects.
func (s *Server) Resources() []*Resource { return slices.Clone(s.catalog.resources) }
