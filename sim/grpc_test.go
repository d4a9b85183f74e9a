package sim_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

type deleter struct {
	csi.UnimplementedControllerServer
	handle func(context.Context, *csi.DeleteVolumeRequest) error
}

func (d deleter) DeleteVolume(ctx context.Context, request *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	return &csi.DeleteVolumeResponse{}, d.handle(ctx, request)
}

// call starts a driver and a caller that allows it ten seconds. The caller's error lands in
// the result.
func call(w *sim.World, handle func(context.Context, *csi.DeleteVolumeRequest) error) *error {
	launch(w, "driver", func(p *sim.Process) {
		p.Serve(func(server grpc.ServiceRegistrar) {
			csi.RegisterControllerServer(server, deleter{handle: handle})
		}, sim.ServeOptions{})
	})
	received := new(errors.New("no answer yet"))
	launch(w, "caller", func(p *sim.Process) {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		request := &csi.DeleteVolumeRequest{VolumeId: "v", Secrets: map[string]string{"password": "hunter2"}}
		_, *received = csi.NewControllerClient(p.Dial("driver", sim.DialOptions{})).DeleteVolume(ctx, request)
	})
	return received
}

func served(steps trace.Trace) (all []trace.Served) {
	for _, step := range steps {
		all = append(all, step.Served...)
	}
	return all
}

func TestAPlainErrorArrivesAsUnknownAndSecretsReachOnlyTheDriver(t *testing.T) {
	steps := run(t, func(w *sim.World) {
		received := call(w, func(_ context.Context, request *csi.DeleteVolumeRequest) error {
			return errors.New("wrong password of length " + string(rune('0'+len(request.Secrets["password"]))))
		})
		w.Settle()
		assert.EqualError(t, *received, "rpc error: code = Unknown desc = wrong password of length 7")
	})
	assert.Equal(t, "***stripped***", steps[len(steps)-1].Request.(*csi.DeleteVolumeRequest).Secrets["password"])
}

func TestAMissingServiceIsAnAnswerInTheTrace(t *testing.T) {
	steps := run(t, func(w *sim.World) {
		launch(w, "driver", func(p *sim.Process) { p.Serve(func(grpc.ServiceRegistrar) {}, sim.ServeOptions{}) })
		launch(w, "caller", func(p *sim.Process) {
			_, err := csi.NewNodeClient(p.Dial("driver", sim.DialOptions{})).NodeGetInfo(context.Background(),
				&csi.NodeGetInfoRequest{})
			assert.EqualError(t, err, "rpc error: code = Unimplemented desc = unknown service csi.v1.Node")
		})
		w.Settle()
	})
	if answers := served(steps); assert.Len(t, answers, 1) {
		assert.Equal(t, "Unimplemented", answers[0].Failure.Code)
	}
}

func TestAHandlerGoesOnAfterTheDeadline(t *testing.T) {
	steps := run(t, func(w *sim.World) {
		received := call(w, func(ctx context.Context, _ *csi.DeleteVolumeRequest) error {
			time.Sleep(time.Minute)
			assert.ErrorIs(t, ctx.Err(), context.DeadlineExceeded)
			return nil
		})
		w.Settle()
		assert.Equal(t, codes.DeadlineExceeded, status.Code(*received))
		assert.Equal(t, time.Minute, w.Now().Truncate(time.Second))
	})
	require.Len(t, served(steps), 1)
	assert.Nil(t, served(steps)[0].Failure)
}

func TestOnlyAdvanceLetsAHeldCallTimeOut(t *testing.T) {
	for selector, reachesDriver := range map[string]int{"caller DeleteVolume": 0, "caller DeleteVolume --reply": 1} {
		steps := run(t, func(w *sim.World) {
			w.Hold(pick(selector))
			launch(w, "sleeper", func(p *sim.Process) { p.Sleep("nap", time.Minute) })
			received := call(w, func(context.Context, *csi.DeleteVolumeRequest) error { return nil })
			w.Settle()
			assert.EqualError(t, *received, "no answer yet")
			w.Advance(10 * time.Second)
			assert.Equal(t, codes.DeadlineExceeded, status.Code(*received))
			assert.Empty(t, w.Waiting())
		})
		assert.Len(t, served(steps), reachesDriver)
	}
}

func TestADriverThatDiesMidCallIsUnavailable(t *testing.T) {
	for name, handle := range map[string]func(context.Context, *csi.DeleteVolumeRequest) error{
		"crash": func(ctx context.Context, _ *csi.DeleteVolumeRequest) error { <-ctx.Done(); return ctx.Err() },
		"panic": func(context.Context, *csi.DeleteVolumeRequest) error { panic("boom") },
	} {
		steps := run(t, func(w *sim.World) {
			received := call(w, handle)
			w.Advance(100 * time.Millisecond)
			w.Crash("driver")
			w.Settle()
			assert.Equal(t, codes.Unavailable, status.Code(*received), name)
		})
		assert.Empty(t, served(steps), name)
		assert.Equal(t, 1, count(steps, "driver crash"), name)
	}
}
