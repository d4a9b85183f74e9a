// Package kustomize renders kustomizations with kustomize's own library.
//
// Only the command imports it. The library imports package plugin, which keeps the linker from dropping unused code. That
// makes a binary a third larger and half as slow again to link, which every test of a user's would pay.
package kustomize

import (
	"fmt"
	"path/filepath"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/csisim/csisim/internal/manifest"
)

// recordingDisk notes the files that kustomize reads.
type recordingDisk struct {
	filesys.FileSystem
	read *[]string
}

func (d recordingDisk) ReadFile(path string) ([]byte, error) {
	data, err := manifest.ReadPart(path)
	if err == nil {
		*d.read = append(*d.read, path)
	}
	return data, err
}

// Render is a manifest.Renderer. Like "kubectl kustomize", it runs no plugins and no Helm.
func Render(file string) (data []byte, read []string, err error) {
	// kustomize panics at some mistakes, such as a comma in a namespace.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(recordingDisk{filesys.MakeFsOnDisk(), &read}, filepath.Dir(file))
	if err == nil {
		data, err = resources.AsYaml()
	}
	return data, read, err
}
