package plane

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/names"
)

// BinVariable names the environment variable for a folder that holds etcd and Kubernetes' servers.
const BinVariable = "CSISIM_KUBERNETES_BIN"

const kubernetesVersion = "1.34"

var servers = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}

// Programs says where etcd and Kubernetes' servers are.
type Programs struct {
	// Versions names the releases of Kubernetes and etcd.
	Versions string

	paths map[string]string
}

// Find looks in the folder that BinVariable names, or else on PATH. Failing that, it installs
// the programs from conda-forge into the user's cache folder, and says so on progress.
func Find(ctx context.Context, progress io.Writer) (Programs, error) {
	if folder := os.Getenv(BinVariable); folder != "" {
		found, err := findIn(ctx, folder)
		if err != nil {
			return Programs{}, fmt.Errorf("%s=%s: %w", BinVariable, folder, err)
		}
		return found, nil
	}
	found, notOnPath := findIn(ctx, "")
	if notOnPath == nil {
		return found, nil
	}
	prefix, err := cacheFolder("kubernetes-" + kubernetesVersion)
	if err != nil {
		return Programs{}, err
	}
	if found, err := findIn(ctx, filepath.Join(prefix, "bin")); err == nil {
		return found, nil
	}
	if _, err := exec.LookPath("micromamba"); err != nil {
		return Programs{}, fmt.Errorf("%w\nPut %s (Kubernetes %s) on PATH or in a folder named by %s, or install micromamba, which can fetch them",
			notOnPath, strings.Join(servers, ", "), kubernetesVersion, BinVariable)
	}
	_, _ = fmt.Fprintf(progress, "Installing Kubernetes %s and etcd from conda-forge into %s\n", kubernetesVersion, prefix)
	if _, err := output(ctx, "micromamba", "create", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge",
		"kubernetes-server="+kubernetesVersion, "etcd"); err != nil {
		return Programs{}, fmt.Errorf("%w\nInstall the programs another way, and name their folder in %s", err, BinVariable)
	}
	return findIn(ctx, filepath.Join(prefix, "bin"))
}

// findIn searches PATH if folder is empty.
func findIn(ctx context.Context, folder string) (Programs, error) {
	found := Programs{paths: map[string]string{}}
	for _, name := range servers {
		path, err := exec.LookPath(filepath.Join(folder, name))
		if err != nil {
			return Programs{}, err
		}
		found.paths[name] = path
	}
	kubernetes, err := output(ctx, found.paths["kube-apiserver"], "--version")
	if err != nil {
		return Programs{}, err
	}
	if !strings.Contains(kubernetes, " v"+kubernetesVersion+".") {
		return Programs{}, fmt.Errorf("%s is %s, but the simulator follows %s", found.paths["kube-apiserver"],
			kubernetes, kubernetesVersion)
	}
	etcd, err := output(ctx, found.paths["etcd"], "--version")
	etcd, _, _ = strings.Cut(etcd, "\n")
	found.Versions = kubernetes + ", " + strings.Replace(etcd, " Version:", "", 1)
	return found, err
}

// Sidecars is the folder that holds upstream's commands.
type Sidecars string

// BuildSidecars builds upstream's commands for the given roles, or for all sidecars if there are none. It uses the
// versions in the current module's go.mod, and puts the programs in the user's cache folder. The first build takes minutes.
func BuildSidecars(ctx context.Context, roles ...names.Role) (Sidecars, error) {
	goMod, err := output(ctx, "go", "env", "GOMOD")
	if err != nil {
		return "", err
	}
	requirements, modErr := os.ReadFile(goMod)
	sums, sumErr := os.ReadFile(strings.TrimSuffix(goMod, ".mod") + ".sum")
	if err := errors.Join(modErr, sumErr); err != nil {
		return "", fmt.Errorf("the sidecars can only be built inside the csisim module: %w", err)
	}
	folder, err := cacheFolder(fmt.Sprintf("sidecars-%.6x", sha256.Sum256(requirements)))
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return "", err
	}
	// The commands need more modules than their packages do. Those go into a copy of go.mod.
	scratch, err := os.MkdirTemp("", "csisim-sidecars-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	copied := filepath.Join(scratch, "go.mod")
	if err := errors.Join(os.WriteFile(copied, requirements, 0o600),
		os.WriteFile(filepath.Join(scratch, "go.sum"), sums, 0o600)); err != nil {
		return "", err
	}
	arguments := []string{"go", "build", "-modfile=" + copied, "-mod=mod", "-o", folder + string(filepath.Separator)}
	for role, command := range commands {
		if len(roles) == 0 || slices.Contains(roles, role) {
			arguments = append(arguments, command.source)
		}
	}
	_, err = output(ctx, "nice", arguments...)
	return Sidecars(folder), err
}

func cacheFolder(name string) (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "csisim", name), err
}

func output(ctx context.Context, program string, arguments ...string) (string, error) {
	var stderr strings.Builder
	command := commandContext(ctx, program, arguments...)
	command.Stderr = &stderr
	text, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", command, err, stderr.String())
	}
	return strings.TrimSpace(string(text)), nil
}
