package plane

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

// door is one replica's way to the API server. An elector's identity is its host's name, which
// replicas on one machine share, so the door puts the replica's name on the Lease in its place.
// It adds no credentials.
type door struct {
	kubeconfig string
	next       http.RoundTripper
	trip       atomic.Pointer[tripwire]

	mutex sync.Mutex
	// host is what the replica calls itself, which shows when it first writes a Lease.
	name, host string
}

// tripwire acts once.
type tripwire struct {
	matches func(*http.Request) bool
	act     func() error
}

func (g *Group) openDoor(name string, link *Link) (*door, error) {
	p := g.plane
	server, err := url.Parse(p.Config.Host)
	if err != nil {
		return nil, err
	}
	d := &door{name: name}
	if d.next, err = rest.TransportFor(rest.AnonymousClientConfig(p.Config)); err != nil {
		return nil, err
	}
	if link != nil {
		d.next = linked{link, d.next}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	// A replica that dies breaks its connections, and one that lives logs its own failures.
	silent := log.New(io.Discard, "", 0)
	proxy := &http.Server{ReadHeaderTimeout: time.Minute, ErrorLog: silent, Handler: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(server) }, Transport: d, FlushInterval: -1, ErrorLog: silent,
	}}
	context.AfterFunc(g.life, func() { _ = proxy.Close() })
	g.running.Go(func() { g.fail(proxy.ServeTLS(listener, p.file("serving.crt"), p.file("serving.key"))) })
	d.kubeconfig = p.file(fmt.Sprint("kubeconfig-", listener.Addr().(*net.TCPAddr).Port))
	return d, p.writeKubeconfig(d.kubeconfig, "https://"+listener.Addr().String())
}

func (d *door) RoundTrip(request *http.Request) (response *http.Response, err error) {
	aboutLease := strings.HasPrefix(request.URL.Path, "/apis/"+coordinationv1.GroupName+"/v1/namespaces/")
	if aboutLease && request.Body != nil {
		request = request.Clone(request.Context())
		if request.Body, request.ContentLength, err = changeHolder(request.Body, request.Header, d.outward); err != nil {
			return nil, err
		}
	}
	if response, err = d.next.RoundTrip(request); err != nil {
		return nil, err
	}
	if aboutLease && response.StatusCode < http.StatusMultipleChoices {
		response.Body, response.ContentLength, err = changeHolder(response.Body, response.Header, d.inward)
	} else if wire := d.trip.Load(); wire != nil && wire.matches(request) && d.trip.CompareAndSwap(wire, nil) {
		err = wire.act()
	}
	if err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response, nil
}

// outward relies on an elector writing no holder but itself.
func (d *door) outward(holder string) string {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.host = holder
	return d.name
}

func (d *door) inward(holder string) string {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if holder == d.name {
		return d.host
	}
	return holder
}

// changeHolder reads a Lease in any encoding, and gives it as JSON.
func changeHolder(body io.ReadCloser, header http.Header, change func(string) string) (io.ReadCloser, int64, error) {
	defer func() { _ = body.Close() }()
	encoded, err := io.ReadAll(body)
	if err != nil {
		return body, 0, err
	}
	var lease coordinationv1.Lease
	if err := runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), encoded, &lease); err != nil {
		return body, 0, err
	}
	lease.SetGroupVersionKind(coordinationv1.SchemeGroupVersion.WithKind("Lease"))
	if holder := ptr.Deref(lease.Spec.HolderIdentity, ""); holder != "" {
		lease.Spec.HolderIdentity = new(change(holder))
	}
	encoded, err = json.Marshal(lease)
	header.Set("Content-Type", runtime.ContentTypeJSON)
	header.Del("Content-Length")
	return io.NopCloser(bytes.NewReader(encoded)), int64(len(encoded)), err
}
