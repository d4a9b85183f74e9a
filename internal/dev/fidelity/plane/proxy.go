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
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

// apiProxy sits between one replica and the API server. Leader election identifies a replica by its host name, which
// replicas on one machine share, so the proxy writes the replica's own name on the Lease instead. It adds no
// credentials.
type apiProxy struct {
	kubeconfig string
	next       http.RoundTripper
	hook       atomic.Pointer[oneShotHook]

	mutex sync.Mutex
	// name is the identity on the Lease. host is the one that the replica uses, which is learnt when it first writes a
	// Lease.
	name, host string
}

// oneShotHook runs once, after the API server has answered the first request that matches.
type oneShotHook struct {
	matches func(*http.Request) bool
	act     func() error
}

func (g *Group) startProxy(name string, link *Link) (*apiProxy, error) {
	p := g.plane
	server, err := url.Parse(p.Config.Host)
	if err != nil {
		return nil, err
	}
	a := &apiProxy{name: name}
	if a.next, err = rest.TransportFor(rest.AnonymousClientConfig(p.Config)); err != nil {
		return nil, err
	}
	if link != nil {
		a.next = linkTransport{link, a.next}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	// The proxy logs nothing. A replica that is killed breaks its connections, which is expected, and one that is alive
	// logs its own failures.
	silent := log.New(io.Discard, "", 0)
	front := &http.Server{ReadHeaderTimeout: time.Minute, ErrorLog: silent, Handler: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(server) }, Transport: a, FlushInterval: -1, ErrorLog: silent,
	}}
	context.AfterFunc(g.ctx, func() { _ = front.Close() })
	g.running.Go(func() { g.fail(front.ServeTLS(listener, p.file("serving.crt"), p.file("serving.key"))) })
	a.kubeconfig = p.file(fmt.Sprint("kubeconfig-", listener.Addr().(*net.TCPAddr).Port))
	return a, p.writeKubeconfig(a.kubeconfig, "https://"+listener.Addr().String())
}

func (a *apiProxy) RoundTrip(request *http.Request) (response *http.Response, err error) {
	aboutLease := strings.HasPrefix(request.URL.Path, "/apis/"+coordinationv1.GroupName+"/v1/namespaces/") &&
		!strings.Contains(request.URL.Path, "/"+corev1.NamespaceNodeLease+"/")
	if aboutLease && request.Body != nil {
		request = request.Clone(request.Context())
		if request.Body, request.ContentLength, err = changeHolder(request.Body, request.Header, a.toServer); err != nil {
			return nil, err
		}
	}
	if response, err = a.next.RoundTrip(request); err != nil {
		return nil, err
	}
	if aboutLease && response.StatusCode < http.StatusMultipleChoices {
		response.Body, response.ContentLength, err = changeHolder(response.Body, response.Header, a.toReplica)
	} else if hook := a.hook.Load(); hook != nil && hook.matches(request) && a.hook.CompareAndSwap(hook, nil) {
		err = hook.act()
	}
	if err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response, nil
}

// toServer renames the holder in a Lease that the replica writes. A replica never writes any holder but itself.
func (a *apiProxy) toServer(holder string) string {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.host = holder
	return a.name
}

func (a *apiProxy) toReplica(holder string) string {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if holder == a.name {
		return a.host
	}
	return holder
}

// changeHolder reads a Lease in any encoding, changes its holder, and returns it as JSON.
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
