package manifest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/csisim/csisim/internal/text"
)

// rendering is the output of one kustomization.
type rendering struct {
	file string
	data []byte
	// read holds the absolute path of each file that went into it.
	read []string
}

// IsKustomization reports whether a path has one of the names that kustomize looks for.
func IsKustomization(path string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path))
}

// kustomizationIn is empty if the directory has none.
func kustomizationIn(directory string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if _, err := os.Stat(filepath.Join(directory, name)); err == nil {
			return filepath.Join(directory, name)
		}
	}
	return ""
}

// recordingDisk notes the files that kustomize reads, and reads them as it reads any manifest.
type recordingDisk struct {
	filesys.FileSystem
	read *[]string
}

func (d recordingDisk) ReadFile(path string) ([]byte, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	*d.read = append(*d.read, path)
	if len(data) > text.MaxSize {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, text.MaxSize>>20)
	}
	if hasManifestExtension(path) || IsKustomization(path) {
		return readText(data, Source{File: path})
	}
	return data, nil
}

// render does what "kubectl kustomize" does, and so runs no plugins and no Helm.
func render(file string) (r rendering, err error) {
	r.file = file
	// kustomize panics at some mistakes, such as a comma in a namespace.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s: kustomize: %v", file, cause)
		}
	}()
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(recordingDisk{filesys.MakeFsOnDisk(), &r.read}, filepath.Dir(file))
	if err == nil {
		r.data, err = resources.AsYaml()
	}
	if err != nil {
		return r, fmt.Errorf("%s: kustomize: %w", file, err)
	}
	return r, nil
}

// renderAll renders the kustomizations among some files. It leaves out one that is a part of another, and refuses two that
// are overlays of one base, since only the user knows which is meant.
func renderAll(files []string) (map[string]rendering, error) {
	var all []rendering
	failed := map[string]error{}
	for _, file := range files {
		if IsKustomization(file) {
			r, err := render(file)
			all, failed[file] = append(all, r), err
		}
	}
	whole, usedBy := map[string]rendering{}, map[string]string{}
	for _, r := range all {
		if slices.ContainsFunc(all, func(other rendering) bool { return other.includes(r) && !r.includes(other) }) {
			continue
		}
		if failed[r.file] != nil {
			return nil, failed[r.file]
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
