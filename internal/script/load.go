package script

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/script/syntax"
)

// Load reads a bundled scenario by name, or else a script, a file of bare manifests or a
// folder of them. To read a file that has a bundled scenario's name, write ./NAME.
// Several files and folders of manifests are read as one.
func Load(name string, more ...string) (*Script, error) {
	if len(more) > 0 {
		return loadSeveral(append([]string{name}, more...))
	}
	if slices.Contains(Bundled(), name) {
		data, err := BundledText(name)
		if err != nil {
			return nil, err
		}
		return Parse(name+".txtar", data)
	}
	info, err := os.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: no such file or bundled scenario%s", name, suggestBundled(name))
	case err == nil && (info.IsDir() || manifest.IsKustomization(name)):
		return loadManifests(name)
	}
	data, err := manifest.ReadFile(name)
	if err != nil {
		return nil, err
	}
	s, err := Parse(name, data)
	if err != nil {
		return nil, err
	}
	s.inputs = append(s.inputs, name)
	return s, nil
}

func loadManifests(names ...string) (*Script, error) {
	objects, err := manifest.Load(names...)
	if err != nil {
		return nil, err
	}
	s := ofManifests(names[0], objects)
	s.inputs, err = manifest.Files(names...)
	return s, err
}

func loadSeveral(names []string) (*Script, error) {
	for _, name := range names {
		if isScriptFile(name) || slices.Contains(Bundled(), name) {
			return nil, fmt.Errorf("%s is a script, and runs alone; only manifests can be given together", name)
		}
	}
	return loadManifests(names...)
}

// isScriptFile leaves alone a pipe, which can be read only once. What cannot be read is for the manifests' reader to tell.
func isScriptFile(name string) bool {
	if info, err := os.Stat(name); err != nil || manifest.IsKustomization(name) || !info.Mode().IsRegular() {
		return false
	}
	data, err := manifest.ReadFile(name)
	return err == nil && !syntax.IsManifest(data)
}
