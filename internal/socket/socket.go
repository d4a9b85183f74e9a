// Package socket reads the address of a CSI endpoint, and listens on one.
package socket

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// longestPath leaves room for the zero that ends it.
const longestPath = len(syscall.RawSockaddrUnix{}.Path) - 1

// Path gives the file that an address names. Like the sidecars, it takes a bare absolute path too.
func Path(address string) (string, error) {
	path, ok := strings.CutPrefix(address, "unix://")
	if !ok {
		path, ok = strings.CutPrefix(address, "unix:")
	}
	switch {
	case path == "" || path[0] == '@' || !ok && !filepath.IsAbs(path):
		return "", fmt.Errorf("%q is not the address of a unix socket: write unix:///path/to/csi.sock", address)
	case len(path) > longestPath:
		return "", fmt.Errorf("%s: the path of a unix socket can have at most %d bytes", address, longestPath)
	}
	return path, nil
}

// Listen takes the place of a socket that nobody listens on, and of nothing else.
func Listen(address string) (net.Listener, error) {
	path, err := Path(address)
	if err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil {
		if info.Mode()&fs.ModeSocket == 0 {
			return nil, fmt.Errorf("%s exists and is not a socket", path)
		}
		conn, err := net.Dial("unix", path)
		if err == nil {
			return nil, errors.Join(fmt.Errorf("%s is in use: something is listening on it", path), conn.Close())
		} else if !errors.Is(err, syscall.ECONNREFUSED) {
			return nil, fmt.Errorf("%s may be in use: %w", path, err)
		}
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	return net.Listen("unix", path)
}
