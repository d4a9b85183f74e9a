package plane

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"time"
)

// commandContext is exec.CommandContext with a WaitDelay, so that a grandchild that holds a pipe open cannot block
// Wait.
func commandContext(ctx context.Context, program string, arguments ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, arguments...)
	command.WaitDelay = time.Second
	return command
}

// freePorts keeps each port open until it has found them all, so that they differ.
func freePorts(count int) ([]int, error) {
	var ports []int
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer func() { _ = listener.Close() }()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}

// await calls try until it succeeds.
func (p *Plane) await(what string, try func() error) error {
	const limit = 3 * time.Minute
	for start := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		err := try()
		switch {
		case err == nil:
			return nil
		case p.ctx.Err() != nil:
			return context.Cause(p.ctx)
		case time.Since(start) > limit:
			return fmt.Errorf("waited %v for %s (logs are in %s): %w", limit, what, p.logs, err)
		}
	}
}
