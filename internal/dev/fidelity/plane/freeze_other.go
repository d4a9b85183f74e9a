//go:build !unix

package plane

import "errors"

var errNoFreezing = errors.New("freezing a process takes SIGSTOP, which this system lacks")

func (*process) freeze() error { return errNoFreezing }

func (*process) thaw() error { return errNoFreezing }
