package worker

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// handOver makes a command inherit the pipes, and gives the numbers that they will have there.
func handOver(command *exec.Cmd, in, out *os.File) (string, error) {
	handles := []syscall.Handle{syscall.Handle(in.Fd()), syscall.Handle(out.Fd())}
	for _, handle := range handles {
		if err := syscall.SetHandleInformation(handle, syscall.HANDLE_FLAG_INHERIT, syscall.HANDLE_FLAG_INHERIT); err != nil {
			return "", err
		}
	}
	command.SysProcAttr = &syscall.SysProcAttr{AdditionalInheritedHandles: handles}
	return fmt.Sprintf("%d,%d", handles[0], handles[1]), nil
}

// takeOver opens an inherited pipe.
func takeOver(number uintptr) *os.File {
	syscall.CloseOnExec(syscall.Handle(number))
	return os.NewFile(number, "worker pipe")
}
