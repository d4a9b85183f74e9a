package main

import (
	"bytes"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/csisim/csisim/internal/output"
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

func writeKubeconfig(guard output.Guard, path string, e *apiPort) error {
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: e.certificate.Certificate[0]})
	return guard.Write(path, output.Kubeconfig, func(w io.Writer) error {
		_, err := fmt.Fprintf(w, kubeconfigBody, e.url(), base64.StdEncoding.EncodeToString(authority), e.token)
		return err
	})
}

// removeKubeconfig leaves a file that has since been edited, and may hold another cluster's
// credentials, or that another serve has taken over.
func removeKubeconfig(path string, e *apiPort) error {
	if !output.Kubeconfig.Unedited(path) {
		return nil
	}
	if content, err := os.ReadFile(path); err != nil || !bytes.Contains(content, []byte(e.token)) {
		return nil
	}
	// The token is in the file that a link leads to.
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	return os.Remove(target)
}
