package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/csisim/csisim/internal/text"
)

var kustomizationNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

// A Renderer builds a kustomization. It also lists the files that it has read, the kustomization first, if it knows them.
type Renderer func(file string) (data []byte, read []string, err error)

// Kustomize is the user's kubectl, unless a program sets another at its start.
var Kustomize Renderer = kubectlKustomize

func kubectlKustomize(file string) ([]byte, []string, error) {
	folder, err := filepath.Abs(filepath.Dir(file))
	if err != nil {
		return nil, nil, err
	}
	data, err := exec.Command("kubectl", "kustomize", folder).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = errors.New(string(bytes.TrimSpace(exit.Stderr)))
	}
	return data, nil, err
}

// rendering is the output of one kustomization.
type rendering struct {
	file string
	data []byte
	// read holds the absolute path of each file that went into it.
	read []string
}

// IsKustomization reports whether a path has one of the names that kustomize looks for.
func IsKustomization(path string) bool {
	return slices.Contains(kustomizationNames, filepath.Base(path))
}

// kustomizationIn is empty if the directory has none.
func kustomizationIn(directory string) string {
	for _, name := range kustomizationNames {
		if _, err := os.Stat(filepath.Join(directory, name)); err == nil {
			return filepath.Join(directory, name)
		}
	}
	return ""
}

// ReadPart reads a file that a kustomization names. One that may hold manifests is decoded as any manifest is.
func ReadPart(path string) ([]byte, error) {
	data, err := ReadFile(path)
	switch {
	case err != nil:
		return nil, err
	case hasManifestExtension(path) || IsKustomization(path):
		return readText(data, Source{File: path})
	case len(data) > text.MaxSize:
		return nil, fmt.Errorf("%s is larger than %d MiB", path, text.MaxSize>>20)
	}
	return data, nil
}

// renderAll renders the kustomizations among some files. It leaves out one that is a part of another, and refuses two that
// are overlays of one base, since only the user knows which is meant.
func renderAll(files []string) (map[string]rendering, error) {
	var all []rendering
	failed := map[string]error{}
	for _, file := range files {
		if IsKustomization(file) {
			data, read, err := Kustomize(file)
			all, failed[file] = append(all, rendering{file, data, read}), err
		}
	}
	whole, usedBy := map[string]rendering{}, map[string]string{}
	for _, r := range all {
		if slices.ContainsFunc(all, func(other rendering) bool { return other.includes(r) && !r.includes(other) }) {
			continue
		}
		if failed[r.file] != nil {
			return nil, fmt.Errorf("%s: kustomize: %w", r.file, failed[r.file])
		}
		if r.read == nil && len(all) > 1 {
			return nil, fmt.Errorf("%s may be a part of another kustomization beside it; give the folder of the one that you mean", r.file)
		}
		for _, part := range r.read {
			if other := usedBy[part]; other != "" && other != r.file && IsKustomization(part) {
				return nil, fmt.Errorf("%s and %s are overlays of one base; give the folder of the one that you mean", other, r.file)
			}
			usedBy[part] = r.file
		}
		whole[r.file] = r
	}
	return whole, nil
}

// includes compares with the first file that the other has read, which is its kustomization.
func (r rendering) includes(other rendering) bool {
	return len(other.read) > 0 && slices.Contains(r.read, other.read[0])
}
