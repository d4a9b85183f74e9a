package apiserver

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/munnerz/goautoneg"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"sigs.k8s.io/yaml"

	"github.com/csisim/csisim/internal/builtin"
)

// Content negotiation follows k8s.io/apiserver/pkg/endpoints/handlers/negotiation/negotiate.go.

// format is the encoding and the representation that a client has asked for.
type format struct {
	mediaType string
	// as is the kind of meta.k8s.io/v1, such as Table, that the client wants instead of the objects. It may be empty.
	as string
}

var plainJSON = format{mediaType: runtime.ContentTypeJSON}

var mediaTypes = []string{runtime.ContentTypeJSON, runtime.ContentTypeYAML, runtime.ContentTypeProtobuf}

// negotiate picks the first format in the Accept header that the server supports. If there is none, it returns an error
// and the format in which to report it.
func negotiate(r *http.Request, possible func(format) bool) (format, error) {
	for _, clause := range goautoneg.ParseAccept(cmp.Or(r.Header.Get("Accept"), "*/*")) {
		as := clause.Params["as"]
		if as != "" && (clause.Params["g"] != metav1.GroupName || clause.Params["v"] != "v1") {
			continue
		}
		for _, mediaType := range mediaTypes {
			asked := clause.Type + "/" + clause.SubType
			if f := (format{mediaType, as}); (asked == mediaType || asked == "application/*" || asked == "*/*") && possible(f) {
				return f, nil
			}
		}
	}
	return plainJSON, failure(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable,
		"only the following media types are accepted: "+strings.Join(mediaTypes, ", "))
}

func (f format) writeError(w http.ResponseWriter, err error) {
	status := asStatusError(err).ErrStatus
	f.write(w, int(status.Code), &status)
}

func (f format) write(w http.ResponseWriter, code int, object runtime.Object) {
	body, err := f.encode(object)
	if err != nil {
		plainJSON.writeError(w, err)
		return
	}
	if f.mediaType == runtime.ContentTypeJSON {
		body = append(body, '\n')
	}
	w.Header().Set("Content-Type", f.mediaType)
	w.WriteHeader(code)
	_, _ = w.Write(body) // A failure means that the client has gone.
}

var protobufSerializer = protobuf.NewSerializer(builtin.Scheme, builtin.Scheme)

// encode sets the object's apiVersion and kind, so the object must not be shared.
func (f format) encode(object runtime.Object) ([]byte, error) {
	setTypeMeta(object)
	if f.mediaType == runtime.ContentTypeProtobuf {
		return runtime.Encode(protobufSerializer, object)
	}
	body, err := marshal(object)
	if err != nil {
		return nil, err
	}
	if f.mediaType == runtime.ContentTypeYAML {
		return yaml.JSONToYAML(body)
	}
	return body, nil
}

func setTypeMeta(object runtime.Object) {
	if _, ok := object.(*metav1.Status); ok {
		object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{Version: "v1", Kind: "Status"})
	} else if known, _, err := builtin.Scheme.ObjectKinds(object); err == nil {
		object.GetObjectKind().SetGroupVersionKind(known[0])
	}
}
