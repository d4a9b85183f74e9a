package scenarios_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/scenarios"
)

// leavesRunning is a mock whose first call of a method gives up with its context, and leaves its work running. The
// work waits at a pause point, and nothing keeps a retry from overtaking it.
func leavesRunning(method, point string) func(*scenarios.Cluster) {
	return func(c *scenarios.Cluster) {
		mock := driver.NewMock(driver.MockConfig{})
		mock.AddNode("node-1")
		d := mock.Driver()
		var called atomic.Bool
		d.Interceptors = append(d.Interceptors, func(
			ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler,
		) (any, error) {
			if info.FullMethod != method || called.Swap(true) {
				return handler(ctx, request)
			}
			go func() {
				if err := driver.Pause(ctx, point); err == nil {
					_, _ = handler(context.WithoutCancel(ctx), request)
				}
			}()
			<-ctx.Done()
			return nil, status.FromContextError(ctx.Err()).Err()
		})
		c.Install(d)
	}
}

func pausingMock(c *scenarios.Cluster) { c.Mock(driver.MockConfig{PausePoints: true}) }

// lateDetach holds a detach until the volume is wanted again. The pod then goes, so the end state shows nothing.
func lateDetach(c *scenarios.Cluster) {
	c.ApplyFile("testdata/claim.yaml")
	c.ApplyFile("testdata/pod.yaml")
	c.Settle()
	c.Hold("driver detaching", scenarios.Times(1))
	c.Delete("pod/web")
	c.Advance(time.Minute)
	c.ApplyFile("testdata/pod.yaml")
	c.Advance(time.Minute)
	c.Release("")
	c.Settle()
	c.Delete("pod/web")
}

// lateAttach holds an attach until the volume is no longer wanted.
func lateAttach(c *scenarios.Cluster) {
	c.Hold("driver attaching", scenarios.Times(1))
	c.ApplyFile("testdata/claim.yaml")
	c.ApplyFile("testdata/pod.yaml")
	c.Advance(time.Minute)
	c.Delete("pod/web")
	c.Advance(time.Minute)
	c.Release("")
}

func TestWorkThatOutlivesItsCallIsTheDriversFault(t *testing.T) {
	for _, test := range []struct {
		method, point, undone string
		order                 func(*scenarios.Cluster)
	}{
		{csi.Controller_ControllerUnpublishVolume_FullMethodName, "detaching", "ControllerPublishVolume", lateDetach},
		{csi.Controller_ControllerPublishVolume_FullMethodName, "attaching", "ControllerUnpublishVolume", lateAttach},
	} {
		on := func(install func(*scenarios.Cluster)) func(*scenarios.Cluster) {
			return func(c *scenarios.Cluster) {
				c.Nodes("node-1")
				install(c)
				test.order(c)
			}
		}
		t.Run(test.point, func(t *testing.T) {
			result := scenarios.Play(on(leavesRunning(test.method, test.point)))
			require.NoError(t, result.BadInput)
			require.NoError(t, result.Undecided)
			var causes []string
			for _, finding := range result.Findings {
				if finding.Fails(false) {
					assert.Equal(t, "driver", finding.Blame, finding)
					causes = append(causes, finding.Cause)
				}
			}
			assert.Contains(t, causes, "earlier work undid a "+test.undone+" that had returned OK")

			scenarios.Run(t, on(pausingMock))
		})
	}
}
