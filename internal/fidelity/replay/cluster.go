package replay

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/fidelity/compare"
	"github.com/csisim/csisim/internal/fidelity/plane"
	"github.com/csisim/csisim/sim/trace"
)

// setting is a mock driver with its sidecars' flags.
type setting struct {
	driver.MockConfig
	flags map[string][]string
}

// cluster is the real side.
type cluster struct {
	*plane.Plane
	seen  *view
	mocks []*driver.Mock
	// placed holds the nodes that the simulator chose. The view's lock guards it.
	placed map[string]string
}

// withCluster runs use on a real cluster that is set up as the course's was. Its logs go to a folder of the given name.
func withCluster(config Config, name string, first *course, settings []setting, use func(*cluster) error) error {
	if err := config.Plane.Wipe(); err != nil {
		return err
	}
	c := &cluster{Plane: config.Plane, seen: newView(), placed: map[string]string{}}
	for _, w := range first.setup {
		if err := c.send(w); err != nil {
			return fmt.Errorf("%s: %w", w.summary, err)
		}
	}
	group := c.Group()
	defer group.Stop()
	ctx, cancel := context.WithCancel(c.Context())
	defer cancel()

	var drivers []driver.Driver
	for _, s := range settings {
		mock := driver.NewMock(s.MockConfig)
		c.mocks, drivers = append(c.mocks, mock), append(drivers, c.recorded(mock.Driver()))
	}
	if err := errors.Join(c.watch(ctx), group.StartNodes(first.nodes, drivers...),
		group.StartControllers(plane.Controllers{Logs: name, Resync: resync, Prefer: c.prefer})); err != nil {
		return err
	}
	// Retries must come within a quiet spell, and sequences side by side must not queue for the API.
	pace := []string{fmt.Sprint("--retry-interval-max=", resync), "--kube-api-qps=500", "--kube-api-burst=500"}
	for i, s := range settings {
		d := plane.Driver{Driver: drivers[i], Logs: filepath.Join(name, c.mocks[i].Name()), Flags: map[string][]string{}}
		for _, sidecar := range []string{"provisioner", "attacher"} {
			d.Flags[sidecar] = append(append([]string{}, pace...), s.flags[sidecar]...)
		}
		if err := group.StartDriver(config.Sidecars, d); err != nil {
			return err
		}
	}
	if err := group.Ready(); err != nil {
		return err
	}
	return use(c)
}

func (c *cluster) prefer(pod *corev1.Pod) string {
	c.seen.Lock()
	defer c.seen.Unlock()
	c.seen.learn(pod)
	return c.placed[c.seen.shared(trace.Ref{Kind: "pod", Namespace: pod.Namespace, Name: pod.Name}.String())]
}

func (c *cluster) addVolumes(added []trace.Effect) error {
	for _, effect := range added {
		for _, mock := range c.mocks {
			if mock.Name() != effect.Driver {
				continue
			}
			if err := mock.AddVolume(driver.Volume{ID: effect.Volume, Name: effect.Name}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *cluster) facts(marker string) compare.Facts {
	var backend []string
	for _, mock := range c.mocks {
		for _, volume := range mock.Volumes() {
			backend = append(backend, volumeSubject(volume.ID))
		}
		for _, attachment := range mock.Attachments() {
			backend = append(backend, attachmentSubject(attachment.Volume, attachment.NodeID))
		}
	}
	return c.seen.facts(marker, backend)
}

// watch keeps the view up to date.
func (c *cluster) watch(ctx context.Context) error {
	factory := informers.NewSharedInformerFactory(c.Client, 0)
	for _, kind := range []string{"pv", "pvc", "sc", "va", "pod", "node", "event"} {
		resource, _ := catalog.Lookup(kind)
		informer, err := factory.ForResource(resource.GroupVersionResource)
		if err != nil {
			return err
		}
		changed := func(object any) {
			if event, ok := object.(*corev1.Event); ok {
				about := event.InvolvedObject
				if resource, ok := catalog.Lookup(strings.ToLower(about.Kind)); ok {
					c.seen.event(trace.Ref{Kind: resource.Short, Namespace: about.Namespace, Name: about.Name}, event.Type, event.Reason)
				}
				return
			}
			meta := object.(metav1.Object)
			c.seen.object(trace.Ref{Kind: kind, Namespace: meta.GetNamespace(), Name: meta.GetName()}, object.(runtime.Object))
		}
		if _, err := informer.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    changed,
			UpdateFunc: func(_, object any) { changed(object) },
			DeleteFunc: func(object any) {
				name, _ := cache.DeletionHandlingObjectToName(object) // Everything watched has a name.
				c.seen.object(trace.Ref{Kind: kind, Namespace: name.Namespace, Name: name.Name}, nil)
			},
		}); err != nil {
			return err
		}
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return nil
}

// recorded is a driver whose calls go into the view.
func (c *cluster) recorded(d driver.Driver) driver.Driver {
	controller := d.Controller
	d.Controller = func(host driver.Host) csi.ControllerServer { return recorder{controller(host), c.seen} }
	return d
}

type recorder struct {
	csi.ControllerServer
	seen *view
}

func record[In, Out proto.Message](ctx context.Context, seen *view, request In, serve func(context.Context, In) (Out, error)) (Out, error) {
	response, err := serve(ctx, request)
	seen.call(request, response, status.Code(err).String())
	return response, err
}

func (r recorder) CreateVolume(ctx context.Context, request *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	return record(ctx, r.seen, request, r.ControllerServer.CreateVolume)
}

func (r recorder) DeleteVolume(ctx context.Context, request *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	return record(ctx, r.seen, request, r.ControllerServer.DeleteVolume)
}

func (r recorder) ControllerPublishVolume(ctx context.Context, request *csi.ControllerPublishVolumeRequest) (*csi.ControllerPublishVolumeResponse, error) {
	return record(ctx, r.seen, request, r.ControllerServer.ControllerPublishVolume)
}

func (r recorder) ControllerUnpublishVolume(ctx context.Context, request *csi.ControllerUnpublishVolumeRequest) (*csi.ControllerUnpublishVolumeResponse, error) {
	return record(ctx, r.seen, request, r.ControllerServer.ControllerUnpublishVolume)
}
