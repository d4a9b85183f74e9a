package kubelets

import (
	"context"
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/dev/fidelity/compare"
)

// plugin is the node plugin of both sides. It accepts every call that is not set to fail or to wait, and records it.
type plugin struct {
	csi.UnimplementedIdentityServer
	csi.UnimplementedNodeServer
	name   string
	config driverConfig

	mutex sync.Mutex
	// aliases holds pairs: a text that differs between the sides, and what is recorded in its place.
	aliases []string
	fault   fault
	hold    hold
	calls   map[string][]call
	held    []string
	// repeats holds the calls since a lasting fault first fired, which the kubelet may repeat any number of times.
	repeats map[call]bool
	// registrations counts the successful calls of NodeGetInfo.
	registrations int
	// tokens holds the tokens that have come for each pod's UID.
	tokens map[string][]string
}

type fault struct {
	method, target string
	code           codes.Code
	// left is negative for a fault that lasts.
	left int
}

type hold struct {
	method, volume string
	released       chan struct{}
}

func (p *plugin) driver() driver.Driver {
	return driver.Driver{
		Identity:     func(driver.Host) csi.IdentityServer { return p },
		Node:         func(driver.Host) csi.NodeServer { return p },
		Interceptors: []grpc.UnaryServerInterceptor{p.intercept},
		Overlap:      true, NoDirectories: true,
	}
}

func (p *plugin) locked(do func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	do()
}

func (p *plugin) alias(text, substitute string) {
	p.locked(func() { p.aliases = append(p.aliases, text, substitute) })
}

func (p *plugin) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	subject, released, err := p.arrive(path.Base(info.FullMethod), request.(proto.Message))
	if err != nil {
		return nil, err
	}
	if released != nil {
		select {
		case <-released:
		case <-ctx.Done():
		}
		p.locked(func() {
			at := slices.Index(p.held, subject)
			p.held = slices.Delete(p.held, at, at+1)
		})
		if ctx.Err() != nil {
			return nil, status.FromContextError(ctx.Err()).Err()
		}
	}
	return handler(ctx, request)
}

var podInPath = regexp.MustCompile(`target_path=\S*<uid-(\w)>`)

// arrive records a call, and decides whether it fails or waits.
func (p *plugin) arrive(method string, request proto.Message) (subject string, released chan struct{}, err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	fields := strings.NewReplacer(p.aliases...).Replace(p.describeFields(request))
	volume := noVolume
	if request, ok := request.(interface{ GetVolumeId() string }); ok {
		volume = request.GetVolumeId()
	}
	subject, target := method, volume
	if pod := podInPath.FindStringSubmatch(fields); pod != nil {
		subject, target = subject+" "+pod[1], volume+"/"+pod[1]
	}

	made := call{subject + " OK", fields}
	switch {
	case p.fault.method == method && p.fault.target == target && p.fault.left != 0:
		p.fault.left--
		made.Call, err = subject+" "+p.fault.code.String(), status.Error(p.fault.code, "injected")
		if p.fault.left < 0 && p.repeats == nil {
			p.repeats = map[call]bool{}
		}
	case p.hold.method == method && p.hold.volume == volume:
		made.Call, released = subject+" held", p.hold.released
		subject = volume + " " + subject
		p.held = append(p.held, subject)
	case method == nodeInfo:
		p.registrations++
	case volume == noVolume:
		// A kubelet asks for the capabilities several times in each operation, and the answer never changes.
		return subject, nil, nil
	}
	if !p.repeats[made] {
		if p.calls == nil {
			p.calls = map[string][]call{}
		}
		p.calls[volume] = append(p.calls[volume], made)
	}
	if p.repeats != nil {
		p.repeats[made] = true
	}
	return subject, released, err
}

// describeFields gives a request as sorted words of the form path=value.
func (p *plugin) describeFields(request proto.Message) string {
	text, _ := protojson.MarshalOptions{UseProtoNames: true}.Marshal(request) // It has just been decoded.
	var document map[string]any
	_ = json.Unmarshal(text, &document) // It has just been encoded.
	fields := compare.Facts{}
	for name, value := range document {
		fields.Add(name, value)
	}
	if tokens, ok := fields[tokensField]; ok {
		fields[tokensField] = p.describeTokens(tokens)
	}
	var words []string
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		words = append(words, name+"="+fields[name])
	}
	return strings.Join(words, " ")
}

func (p *plugin) GetPluginInfo(context.Context, *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return &csi.GetPluginInfoResponse{Name: p.name, VendorVersion: "1"}, nil
}

func (p *plugin) GetPluginCapabilities(context.Context, *csi.GetPluginCapabilitiesRequest) (*csi.GetPluginCapabilitiesResponse, error) {
	return &csi.GetPluginCapabilitiesResponse{}, nil
}

func (p *plugin) Probe(context.Context, *csi.ProbeRequest) (*csi.ProbeResponse, error) {
	return &csi.ProbeResponse{}, nil
}

func (p *plugin) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: "machine"}, nil
}

func (p *plugin) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	response := &csi.NodeGetCapabilitiesResponse{}
	offer := func(offered bool, capability csi.NodeServiceCapability_RPC_Type) {
		if offered {
			response.Capabilities = append(response.Capabilities, &csi.NodeServiceCapability{
				Type: &csi.NodeServiceCapability_Rpc{Rpc: &csi.NodeServiceCapability_RPC{Type: capability}},
			})
		}
	}
	offer(true, csi.NodeServiceCapability_RPC_EXPAND_VOLUME)
	offer(p.config.Stages, csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME)
	offer(p.config.MultiWriter, csi.NodeServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER)
	offer(p.config.MountGroup, csi.NodeServiceCapability_RPC_VOLUME_MOUNT_GROUP)
	return response, nil
}

func (p *plugin) NodeStageVolume(context.Context, *csi.NodeStageVolumeRequest) (*csi.NodeStageVolumeResponse, error) {
	return &csi.NodeStageVolumeResponse{}, nil
}

func (p *plugin) NodeUnstageVolume(context.Context, *csi.NodeUnstageVolumeRequest) (*csi.NodeUnstageVolumeResponse, error) {
	return &csi.NodeUnstageVolumeResponse{}, nil
}

func (p *plugin) NodePublishVolume(context.Context, *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	return &csi.NodePublishVolumeResponse{}, nil
}

func (p *plugin) NodeUnpublishVolume(context.Context, *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	return &csi.NodeUnpublishVolumeResponse{}, nil
}

func (p *plugin) NodeExpandVolume(_ context.Context, request *csi.NodeExpandVolumeRequest) (*csi.NodeExpandVolumeResponse, error) {
	return &csi.NodeExpandVolumeResponse{CapacityBytes: request.GetCapacityRange().GetRequiredBytes()}, nil
}
