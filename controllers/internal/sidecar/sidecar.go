// Package sidecar holds what the wiring of every upstream CSI sidecar needs: flags, feature gates, the connection to
// the driver, leader election, and access to upstream's private fields.
package sidecar

import (
	"context"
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

// connectTimeout is how long a sidecar waits for its driver's socket.
const connectTimeout = 30 * time.Second

// Connect is Dial followed by Probe.
func Connect(p *sim.Process, driver string, timeout time.Duration) *grpc.ClientConn {
	conn := Dial(p, driver)
	Probe(p, conn, timeout)
	return conn
}

// Dial waits until the driver is listening, and exits the process after connectTimeout. The connection logs every call,
// and the first call that finds the driver gone or restarted exits the process.
func Dial(p *sim.Process, driver string) *grpc.ClientConn {
	logger := klog.FromContext(p.Context())
	logger.V(5).Info("Connecting", "address", "unix:///csi/csi.sock")
	for deadline := time.Now().Add(connectTimeout); !p.Listening(driver); {
		if !time.Now().Before(deadline) {
			Must(p, context.DeadlineExceeded, "Failed to connect to the CSI driver")
		}
		if !p.Sleep("connect", time.Second) {
			p.Exit("stopped")
		}
	}
	return p.Dial(driver, sim.DialOptions{Interceptor: connection.LogGRPC, OnLoss: func() {
		logger.Error(nil, "Lost connection to CSI driver, exiting")
		p.Exit("lost connection to CSI driver")
	}})
}

// Probe waits until the driver reports that it is ready.
func Probe(p *sim.Process, conn *grpc.ClientConn, timeout time.Duration) {
	Must(p, rpc.ProbeForever(p.Context(), conn, timeout), "Failed to probe the CSI driver")
}

// Must logs an error and exits the process, as the sidecars' main functions do.
func Must(p *sim.Process, err error, message string) {
	if err != nil {
		klog.FromContext(p.Context()).WithCallDepth(1).Error(err, message)
		p.Exit(message + ": " + err.Error())
	}
}
