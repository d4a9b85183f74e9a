package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/csisim/csisim/internal/wholefile"
)

const kubeconfigBody = `apiVersion: v1
kind: Config
current-context: csisim
clusters:
- name: csisim
  cluster:
    server: %s
    certificate-authority-data: %s
users:
- name: csisim
  user:
    token: %s
contexts:
- name: csisim
  context:
    cluster: csisim
    user: csisim
`

// signed puts a checksum above a kubeconfig, so that one which has been edited since, and may
// hold another cluster's credentials, no longer passes for ours.
func signed(body []byte) []byte {
	return fmt.Appendf(nil, "# Written by csisim serve, which may replace it. sha256:%x\n%s", sha256.Sum256(body), body)
}

// checkReplaceable accepts a free path, or the untouched kubeconfig of an earlier serve.
func checkReplaceable(path string) error {
	const maxSize = 1 << 16
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() && info.Size() < maxSize {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		// An empty file, as mktemp makes, has nothing to lose.
		if _, body, _ := bytes.Cut(content, []byte("\n")); len(content) == 0 || bytes.Equal(content, signed(body)) {
			return nil
		}
	}
	return fmt.Errorf("--kubeconfig: %s exists and csisim did not write it; name another file", path)
}

func writeKubeconfig(path string, e *endpoint) error {
	if err := checkReplaceable(path); err != nil {
		return err
	}
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: e.certificate.Certificate[0]})
	return wholefile.Write(path, 0o600, func(w io.Writer) error {
		_, err := w.Write(signed(fmt.Appendf(nil, kubeconfigBody, e.url(), base64.StdEncoding.EncodeToString(authority), e.token)))
		return err
	})
}

// removeKubeconfig leaves a file that has since been edited, or taken over by another serve.
func removeKubeconfig(path string, e *endpoint) error {
	if checkReplaceable(path) == nil {
		if content, err := os.ReadFile(path); err == nil && bytes.Contains(content, []byte(e.token)) {
			return os.Remove(path)
		}
	}
	return nil
}
