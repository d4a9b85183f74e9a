// Package kustomize renders kustomizations with kustomize's own library.
//
// Only the command imports it. The library imports package plugin, which keeps the linker from dropping unused code. That
// makes a binary a third larger and half as slow again to link, which every test of a user's would pay.
package kustomize

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"unicode/utf8"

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
	} else if len(read) > 0 {
		err = explain(err, read[len(read)-1])
	}
	return data, read, err
}

// explain replaces those of kustomize's errors about the last file that give no line or no cause, or that quote a password.
func explain(err error, file string) error {
	data, readErr := manifest.ReadFile(file)
	switch {
	case readErr != nil:
	case strings.Contains(err.Error(), "invalid utf8 bytes"):
		for i, line := range bytes.Split(data, []byte("\n")) {
			if !utf8.Valid(line) {
				return fmt.Errorf("%s:%d: kustomize reads only UTF-8 here; save the file as UTF-8", file, i+1)
			}
		}
	case strings.Contains(err.Error(), "yaml: "):
		// The file may be a patch or a kustomization, so only its syntax counts.
		if _, own := manifest.Parse(data, manifest.Source{File: file}); own != nil && strings.Contains(own.Error(), ": invalid YAML") {
			return own
		}
	}
	return err
}
