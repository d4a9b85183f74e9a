package plane

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// Kubelet is the path of the program in ../hollow: Kubernetes' kubelet on a machine that is only a folder.
type Kubelet string

// BuildKubelet builds the kubelet into the user's cache folder, unless it is there. The first build takes minutes.
func BuildKubelet(ctx context.Context) (Kubelet, error) {
	if runtime.GOOS != "linux" {
		return "", fmt.Errorf("the kubelet runs only on Linux, and this is %s", runtime.GOOS)
	}
	goMod, err := output(ctx, "go", "env", "GOMOD")
	if err != nil {
		return "", err
	}
	source := filepath.Join(filepath.Dir(goMod), "internal", "dev", "fidelity", "hollow")
	files, err := os.ReadDir(source)
	if err != nil {
		return "", fmt.Errorf("the kubelet can only be built inside the csisim module: %w", err)
	}
	var text []byte
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(source, file.Name()))
		if err != nil {
			return "", err
		}
		text = append(text, content...)
	}
	folder, err := cacheFolder(fmt.Sprintf("kubelet-%.6x", sha256.Sum256(text)))
	if err != nil {
		return "", err
	}
	program := filepath.Join(folder, "hollow")
	if _, err := os.Stat(program); err == nil {
		return Kubelet(program), nil
	}
	// The program gets its name only when it is whole, since another run may be looking for it.
	partial := fmt.Sprintf("%s.%d", program, os.Getpid())
	if _, err := output(ctx, "go", "build", "-C", source, "-ldflags=-s -w", "-o", partial, "."); err != nil {
		return "", err
	}
	return Kubelet(program), os.Rename(partial, program)
}
