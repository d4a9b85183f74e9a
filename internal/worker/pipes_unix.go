//go:build unix

package worker

import (
	"os"
	"os/exec"
	"syscall"
)

// handOver makes a command inherit the pipes, and gives the numbers that they will have there.
func handOver(command *exec.Cmd, in, out *os.File) (string, error) {
	command.ExtraFiles = []*os.File{in, out}
	return "3,4", nil
}

// takeOver opens an inherited pipe through the runtime's poller. A blocking read would keep the worker's one
// processor for up to 10 ms of each run, until the runtime noticed.
func takeOver(number uintptr) *os.File {
	syscall.CloseOnExec(int(number))
	_ = syscall.SetNonblock(int(number), true) // A blocking pipe is only slower.
	return os.NewFile(number, "worker pipe")
}
