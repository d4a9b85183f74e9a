// Package remote makes a driver on a unix socket look like one in the simulation. It forwards calls, gives the volumes
// and snapshots of each run unique names, and deletes what a run leaves behind.
package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/socket"
)

// Connection is a driver on a socket, for any number of runs, one at a time.
type Connection struct {
	Address, Name string
	// Prefix starts the name of every volume and snapshot that is made.
	Prefix                  string
	HasController, Topology bool
	// Node is the answer to NodeGetInfo. If it is nil, NoNode says why.
	Node   *csi.NodeGetInfoResponse
	NoNode error
	// Allowed has the ids of volumes and snapshots that runs may use although they did not make them.
	Allowed []string
	// Made, if set, is called for each new volume or snapshot, and Late for each call that times out.
	Made func(noun, alias, id, name string)
	Late func(method string)

	ctx   context.Context
	conn  *grpc.ClientConn
	limit time.Duration

	attaches, expandsOnline bool
	waits                   map[waitKind]*waitHistory
	log                     io.Writer

	// mutex guards the fields below, and the inventory and aliases of every run.
	mutex sync.Mutex
	count int
	// unclean holds the runs that are in progress or have left something in the driver.
	unclean    []*Run
	haltReason error
}

// Connect connects to a driver and reads its name and capabilities. Limit is the real time that one call may take, and
// also how long its retries may go on. When ctx ends, so does the run that is in progress. Long waits are reported to
// log, unless that is nil.
func Connect(ctx context.Context, address string, limit time.Duration, log io.Writer) (*Connection, error) {
	path, err := socket.Path(address)
	if err != nil {
		return nil, err
	}
	if err := checkListening(path); err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	// The back-off is short so that a driver that restarts is found in time for the clean-up.
	retry := backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, MaxDelay: 500 * time.Millisecond}
	conn, err := grpc.NewClient("passthrough:///localhost", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithIdleTimeout(0),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: 20 * time.Second}),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", path)
		}))
	if err != nil {
		return nil, err
	}
	c := &Connection{
		Address: address, Prefix: "csisim-" + strings.ToLower(rand.Text()[:8]) + "-", ctx: ctx, conn: conn, limit: limit,
	}
	c.waits, c.log = map[waitKind]*waitHistory{}, log
	if err := c.readCapabilities(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", address, err), conn.Close())
	}
	return c, nil
}

func checkListening(path string) error {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("there is no such socket: start the driver first")
	case err != nil:
		return err
	case info.Mode()&fs.ModeSocket == 0:
		return errors.New("it is not a socket")
	}
	conn, err := net.Dial("unix", path)
	if err != nil {
		return fmt.Errorf("no driver takes calls there: %w", err)
	}
	return conn.Close()
}

// awaitReady waits for a driver that is starting.
func (c *Connection) awaitReady() error {
	var got outcome
	var err error
	probe := func() (over bool) {
		ctx, cancel := context.WithTimeout(c.ctx, c.limit)
		defer cancel()
		var response *csi.ProbeResponse
		response, err = csi.NewIdentityClient(c.conn).Probe(ctx, &csi.ProbeRequest{})
		got = outcomeOf(nil, response, err)
		// Keep probing only while the driver answers. A timeout, or a socket that does not speak gRPC, will not get
		// better.
		return got == outcome{} || ctx.Err() != nil || c.conn.GetState() != connectivity.Ready
	}
	var timeout string
	if over := probe(); !over {
		timeout = c.retryInRealTime(c.ctx, csi.Identity_Probe_FullMethodName, got, probe)
	}
	switch {
	case timeout != "" && err != nil:
		return fmt.Errorf("%s (%w): %w", timeout, context.DeadlineExceeded, err)
	case timeout != "":
		return fmt.Errorf("%s (%w)", timeout, context.DeadlineExceeded)
	case err != nil:
		return c.explainError("Identity", "Probe", err)
	}
	return c.ctx.Err()
}

func (c *Connection) readCapabilities() error {
	if err := c.awaitReady(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.ctx, c.limit)
	defer cancel()
	identity := csi.NewIdentityClient(c.conn)
	info, err := identity.GetPluginInfo(ctx, &csi.GetPluginInfoRequest{})
	if err != nil {
		return c.explainError("Identity", "GetPluginInfo", err)
	}
	c.Name = info.GetName()
	if c.Name == "" {
		return errors.New("GetPluginInfo gave no name")
	} else if err := (driver.MockConfig{Name: c.Name}).Validate(); err != nil {
		return fmt.Errorf("GetPluginInfo: %w", err)
	}
	plugin, err := identity.GetPluginCapabilities(ctx, &csi.GetPluginCapabilitiesRequest{})
	if err != nil {
		return c.explainError("Identity", "GetPluginCapabilities", err)
	}
	offers := func(service csi.PluginCapability_Service_Type) bool {
		return slices.ContainsFunc(plugin.GetCapabilities(), func(c *csi.PluginCapability) bool {
			return c.GetService().GetType() == service
		})
	}
	c.Topology = offers(csi.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS)
	c.expandsOnline = slices.ContainsFunc(plugin.GetCapabilities(), func(c *csi.PluginCapability) bool {
		return c.GetVolumeExpansion().GetType() == csi.PluginCapability_VolumeExpansion_ONLINE
	})
	c.HasController = offers(csi.PluginCapability_Service_CONTROLLER_SERVICE)
	if c.HasController {
		controller, err := csi.NewControllerClient(c.conn).ControllerGetCapabilities(ctx,
			&csi.ControllerGetCapabilitiesRequest{})
		if err != nil {
			return c.explainError("Controller", "ControllerGetCapabilities", err)
		}
		c.attaches = slices.ContainsFunc(controller.GetCapabilities(), func(c *csi.ControllerServiceCapability) bool {
			return c.GetRpc().GetType() == csi.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME
		})
	}
	if c.Node, err = csi.NewNodeClient(c.conn).NodeGetInfo(ctx, &csi.NodeGetInfoRequest{}); err != nil {
		c.NoNode = c.explainError("Node", "NodeGetInfo", err)
	} else if c.Node.GetNodeId() == "" {
		c.Node, c.NoNode = nil, errors.New("NodeGetInfo gave no node id")
	}
	return nil
}

func (c *Connection) explainError(service, method string, err error) error {
	switch status.Code(err) {
	case codes.Unimplemented:
		return fmt.Errorf("the driver has no %s service on this socket (%s is unimplemented)", service, method)
	case codes.DeadlineExceeded:
		return fmt.Errorf("%s got no answer within the call timeout of %v", method, c.limit)
	}
	return fmt.Errorf("%s: %w", method, err)
}

// Trouble gives the reason why no run can go on, or nil. It wraps context.Canceled after an interruption.
func (c *Connection) Trouble() error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.haltReason == nil && c.ctx.Err() != nil {
		return fmt.Errorf("interrupted (%w)", context.Canceled)
	}
	return c.haltReason
}

func (c *Connection) halt(reason error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.haltReason == nil {
		c.haltReason = reason
	}
}

// Left lists what runs have made and not undone, a line each.
func (c *Connection) Left() (lines []string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, run := range c.unclean {
		lines = append(lines, run.left()...)
	}
	return lines
}

// Close closes the connection.
func (c *Connection) Close() error { return c.conn.Close() }
