package output

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// Format says how a kind of file carries its checksum, which is at its very end, where its readers pass over it.
type Format struct {
	// before and after stand around the checksum, in the place of the content's last bytes, which are replaces.
	before, after, replaces string
	mode                    fs.FileMode
}

// The formats of csisim's outputs.
var (
	Page       = Format{before: "<!-- csisim may replace this page. sha256:", after: " -->\n", mode: 0o666}
	JUnit      = Format{before: "<!-- csisim may replace this report. sha256:", after: " -->\n", mode: 0o666}
	Script     = Format{before: "# csisim may replace this script. sha256:", after: "\n", mode: 0o666}
	Kubeconfig = Format{before: "# csisim may replace this kubeconfig. sha256:", after: "\n", mode: 0o600}
	// Trace has its checksum as one more field of the last step, since each of its lines must be a step.
	Trace = Format{before: `,"sha256":"`, after: "\"}\n", replaces: "}\n", mode: 0o666}
)

func (f Format) trailer(sum []byte) []byte { return fmt.Appendf(nil, "%s%x%s", f.before, sum, f.after) }

func (f Format) withChecksum(content []byte) []byte {
	if len(content) == 0 {
		return nil
	}
	content = bytes.TrimSuffix(content, []byte(f.replaces))
	sum := sha256.Sum256(content)
	return append(content, f.trailer(sum[:])...)
}

// Unedited reports whether csisim wrote a regular file in this format, and nobody has changed it since.
func (f Format) Unedited(path string) bool {
	// Opening a pipe would wait for a writer.
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	trailer := f.trailer(make([]byte, sha256.Size))
	length := info.Size() - int64(len(trailer))
	// The end is read first, so that somebody's large file is not read at all.
	if _, err := file.ReadAt(trailer, length); err != nil || !bytes.HasPrefix(trailer, []byte(f.before)) {
		return false
	}
	hash := sha256.New()
	_, err = io.CopyN(hash, file, length)
	return err == nil && bytes.Equal(trailer, f.trailer(hash.Sum(nil)))
}
