// Package sidecar holds what the wiring of every upstream CSI sidecar needs: flags, feature gates, the connection to
// the driver, leader election, and access to upstream's private fields.
package sidecar

import (
	"time"

	"github.com/kubernetes-csi/csi-lib-utils/connection"
	"github.com/kubernetes-csi/csi-lib-utils/rpc"
	"google.golang.org/grpc"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - csi-lib-utils/connection/connection.go: Connect, ExitOnConnectionLoss
//   - csi-lib-utils/rpc/common.go: ProbeForever
//
// Differs on purpose: the connection is one of the simulator's and not a socket, so that every call is a step.
//
// Unintended difference: Connect waits for the driver for ever. Upstream gives up after 30 seconds, and the sidecar
// exits.

// Connect waits until the driver is listening and reports that it is ready. The connection logs every call, and the
// first call that finds the driver gone or restarted exits the process.
func Connect(p *sim.Process, driver string, timeout time.Duration) *grpc.ClientConn {
	logger := klog.FromContext(p.Context())
	logger.V(5).Info("Connecting", "address", "unix:///csi/csi.sock")
	for !p.Listening(driver) {
		if !p.Sleep("connect", time.Second) {
			p.Exit("stopped")
		}
	}
	conn := p.Dial(driver, sim.DialOptions{Interceptor: connection.LogGRPC, OnLoss: func() {
		logger.Error(nil, "Lost connection to CSI driver, exiting")
		p.Exit("lost connection to CSI driver")
	}})
	Must(p, rpc.ProbeForever(p.Context(), conn, timeout), "Failed to probe the CSI driver")
	return conn
}

// Must logs an error and exits the process, as the sidecars' main functions do.
func Must(p *sim.Process, err error, message string) {
	if err != nil {
		klog.FromContext(p.Context()).WithCallDepth(1).Error(err, message)
		p.Exit(message + ": " + err.Error())
	}
}
