//go:build unix

package plane

import "syscall"

func (p *process) freeze() error { return p.Signal(syscall.SIGSTOP) }

func (p *process) thaw() error { return p.Signal(syscall.SIGCONT) }
