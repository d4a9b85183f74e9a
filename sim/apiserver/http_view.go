package apiserver

import (
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/sim/apiserver/internal/kinds"
	"github.com/csisim/csisim/sim/apiserver/internal/tables"
)

// Tables and partial metadata follow k8s.io/apiserver/pkg/endpoints/handlers/response.go.

// The kinds that a client can ask for in place of the objects themselves.
const (
	asTable        = "Table"
	asMetadata     = "PartialObjectMetadata"
	asMetadataList = "PartialObjectMetadataList"
)

// view converts the objects of one request to the representation that its client asked for.
type view struct {
	format
	kind    *kinds.Kind
	include metav1.IncludeObjectPolicy
	now     func() time.Time
	// sentColumns records that the column definitions have been sent. A watch sends them only once.
	sentColumns bool
}

func (h handler) viewFor(r *http.Request, request Request) (*view, error) {
	v := &view{include: metav1.IncludeObjectPolicy(r.URL.Query().Get("includeObject")), now: h.now}
	if resource, ok := h.server.ResourceFor(request.Resource); ok {
		v.kind = resource.rules
	}
	many := request.Verb == List || request.Verb == DeleteCollection
	var err error
	v.format, err = negotiate(r, func(f format) bool {
		if request.Verb == Watch && f.mediaType == runtime.ContentTypeYAML {
			return false
		}
		if v.kind != nil && (v.kind.Untyped != nil || v.kind.Extension) && f.mediaType == runtime.ContentTypeProtobuf && f.as == "" {
			return false
		}
		return f.as == "" || f.as == asTable && f.mediaType != runtime.ContentTypeProtobuf ||
			f.as == asMetadata && !many || f.as == asMetadataList && many
	})
	switch v.include {
	case "", metav1.IncludeMetadata, metav1.IncludeNone, metav1.IncludeObject:
	default:
		if v.as == asTable {
			err = badRequest("Unable to convert to Table as requested: includeObject: Invalid value: %q: must be 'Metadata', 'Object', 'None', or empty", v.include)
		}
	}
	return v, err
}

func (v *view) show(object runtime.Object) (runtime.Object, error) {
	if _, ok := object.(*metav1.Status); ok || v.as == "" {
		return object, nil
	}
	if v.as == asMetadata {
		return metadataOf(object), nil
	}
	items, listMeta, err := itemsOf(object)
	if err != nil {
		return nil, err
	}
	if v.as == asTable {
		return v.table(items, listMeta)
	}
	list := &metav1.PartialObjectMetadataList{TypeMeta: metaKind(asMetadataList), ListMeta: listMeta}
	for _, item := range items {
		list.Items = append(list.Items, *metadataOf(item))
	}
	return list, nil
}

func (v *view) table(items []runtime.Object, listMeta metav1.ListMeta) (*metav1.Table, error) {
	layout, now := layoutOf(v.kind), v.now()
	if len(items) == 1 && !v.kind.Holds(items[0].(kinds.Object)) {
		v.kind, layout = kinds.Scale, tables.For(items[0])
	}
	result := &metav1.Table{TypeMeta: metaKind(asTable), ListMeta: listMeta, Rows: []metav1.TableRow{}}
	if !v.sentColumns {
		result.ColumnDefinitions, v.sentColumns = layout.Columns, true
	}
	for _, item := range items {
		row := layout.Row(v.kind.ToStored(item.(kinds.Object)), now)
		if v.include != metav1.IncludeObject {
			item = metadataOf(item)
		}
		if v.include != metav1.IncludeNone {
			var err error
			if row.Object.Raw, err = plainJSON.encode(item); err != nil {
				return nil, err
			}
		}
		result.Rows = append(result.Rows, row)
	}
	return result, nil
}

// itemsOf returns the items of a list, or a single object as the only item.
func itemsOf(object runtime.Object) ([]runtime.Object, metav1.ListMeta, error) {
	if single, ok := object.(metav1.Object); ok {
		return []runtime.Object{object}, metav1.ListMeta{ResourceVersion: single.GetResourceVersion()}, nil
	}
	list, err := meta.ListAccessor(object)
	if err != nil {
		return nil, metav1.ListMeta{}, err
	}
	items, err := meta.ExtractList(object)
	return items, metav1.ListMeta{
		ResourceVersion: list.GetResourceVersion(), Continue: list.GetContinue(), RemainingItemCount: list.GetRemainingItemCount(),
	}, err
}

func metadataOf(object runtime.Object) *metav1.PartialObjectMetadata {
	partial := meta.AsPartialObjectMetadata(object.(metav1.Object))
	partial.TypeMeta = metaKind(asMetadata)
	return partial
}

func metaKind(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: kind}
}
