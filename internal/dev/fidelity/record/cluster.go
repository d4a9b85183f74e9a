package record

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/dev/fidelity/flows"
	"github.com/csisim/csisim/internal/dev/fidelity/plane"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/version"
)

// binderResync is kube-controller-manager's default. Several flows wait for it.
const binderResync = 15 * time.Second

// runFlow starts the controllers, the mock driver and its sidecars on an empty plane, and runs a flow.
func runFlow(p *plane.Plane, sidecars plane.Sidecars, flow flows.Flow) (flows.Outcome, error) {
	group := p.Group()
	defer group.Stop()
	cluster := &realCluster{ctx: p.Context(), group: group, mock: driver.NewMock(flow.Driver)}
	cluster.mapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(p.Client.Discovery()))
	cluster.mock.AddNode(flow.Driver.NodeID)
	var err error
	if cluster.client, err = dynamic.NewForConfig(p.Config); err != nil {
		return flows.Outcome{}, err
	}
	if err := cluster.start(sidecars, flow); err != nil {
		return flows.Outcome{}, err
	}
	return flow.Run(cluster)
}

func sidecarVersions() string {
	var versions []string
	for _, part := range version.All() {
		if part.Name == "external-provisioner" || part.Name == "external-attacher" {
			versions = append(versions, part.Name+" "+part.Version)
		}
	}
	return strings.Join(versions, ", ")
}

// realCluster is a [flows.Cluster] on a real control plane.
type realCluster struct {
	ctx    context.Context
	group  *plane.Group
	client dynamic.Interface
	mapper meta.RESTMapper
	mock   *driver.Mock

	mutex sync.Mutex
	calls []flows.Call
	// released is nil unless CreateVolume is held, and is closed to let the held calls go on.
	released chan struct{}
}

func (c *realCluster) start(sidecars plane.Sidecars, flow flows.Flow) error {
	if err := c.group.StartControllers(plane.Controllers{Logs: flow.Name, Resync: binderResync}); err != nil {
		return err
	}
	d := c.mock.Driver()
	d.Interceptors = append(d.Interceptors, c.intercept)
	socket, err := c.group.Serve(d)
	if err != nil {
		return err
	}
	deployments := []plane.Deployment{{Role: names.Provisioner, Flags: flow.ProvisionerFlags}}
	if c.mock.Attaches() {
		deployments = append(deployments, plane.Deployment{Role: names.Attacher})
	}
	for _, deployment := range deployments {
		deployment.Socket, deployment.Logs = socket, flow.Name
		if _, err := c.group.Deploy(sidecars, deployment); err != nil {
			return err
		}
	}
	return c.group.Ready()
}

// intercept records each call to the driver, and holds CreateVolume when a flow asks for that.
func (c *realCluster) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo,
	handle grpc.UnaryHandler) (response any, err error) {
	call := flows.Call{Method: path.Base(info.FullMethod), Request: request.(proto.Message)}
	c.mutex.Lock()
	released := c.released
	c.mutex.Unlock()
	if released != nil && call.Method == "CreateVolume" {
		select {
		case <-released:
		case <-ctx.Done():
			// The server may see a cancellation first, but the caller's reason is its timeout.
			err = status.Error(codes.DeadlineExceeded, context.DeadlineExceeded.Error())
		}
	}
	if err == nil {
		response, err = handle(ctx, request)
	}
	if err != nil {
		call.Code, call.Message = status.Code(err).String(), status.Convert(err).Message()
	} else {
		call.Response = response.(proto.Message)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.calls = append(c.calls, call)
	return response, err
}

func (c *realCluster) HoldCreateVolume(held bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	switch {
	case held && c.released == nil:
		c.released = make(chan struct{})
	case !held && c.released != nil:
		close(c.released)
		c.released = nil
	}
}

func (c *realCluster) Calls() []flows.Call {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.Clone(c.calls)
}

func (c *realCluster) Volumes() []driver.Volume { return c.mock.Volumes() }

func (c *realCluster) Sleep(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
}

// resource finds a kind in the core group or the storage group, which are all that flows use.
func (c *realCluster) resource(kind string) (dynamic.ResourceInterface, error) {
	for _, group := range []string{"", "storage.k8s.io"} {
		mapping, err := c.mapper.RESTMapping(schema.GroupKind{Group: group, Kind: kind})
		switch {
		case meta.IsNoMatchError(err):
		case err != nil:
			return nil, err
		case mapping.Scope == meta.RESTScopeNamespace:
			return c.client.Resource(mapping.Resource).Namespace(metav1.NamespaceDefault), nil
		default:
			return c.client.Resource(mapping.Resource), nil
		}
	}
	return nil, fmt.Errorf("flows cannot use the kind %q", kind)
}

func (c *realCluster) Create(manifest string) error {
	var object unstructured.Unstructured
	if err := json.Unmarshal([]byte(manifest), &object); err != nil {
		return err
	}
	resource, err := c.resource(object.GetKind())
	if err != nil {
		return err
	}
	if _, err := resource.Create(c.ctx, &object, metav1.CreateOptions{}); err != nil {
		return err
	}
	if object.GetKind() == "Node" {
		c.group.RenewNodeLease(object.GetName())
	}
	return nil
}

func (c *realCluster) Patch(object string, patchType types.PatchType, patch, subresource string) error {
	kind, name, _ := strings.Cut(object, "/")
	resource, err := c.resource(kind)
	if err == nil {
		_, err = resource.Patch(c.ctx, name, patchType, []byte(patch), metav1.PatchOptions{}, strings.Fields(subresource)...)
	}
	return err
}

func (c *realCluster) Delete(object string, options metav1.DeleteOptions) error {
	kind, name, _ := strings.Cut(object, "/")
	resource, err := c.resource(kind)
	if err != nil {
		return err
	}
	return resource.Delete(c.ctx, name, options)
}

func (c *realCluster) List(kind string) ([]unstructured.Unstructured, error) {
	resource, err := c.resource(kind)
	if err != nil {
		return nil, err
	}
	list, err := resource.List(c.ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}
