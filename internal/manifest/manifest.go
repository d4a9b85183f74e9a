// Package manifest reads Kubernetes objects from YAML and JSON as kubectl does,
// and reports what is wrong with them as "FILE:LINE: cause".
//
// Two parsers read each YAML document. sigs.k8s.io/yaml, which kubectl uses,
// decides what it means; yaml.v3 keeps the lines, and is trusted for nothing else.
package manifest

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime"
)

// Source says where data came from.
type Source struct {
	File string
	// Line is the number of lines that precede the data in File.
	Line int
}

// errorf reports a cause at a line of the data, counted from 1.
func (s Source) errorf(line int, format string, arguments ...any) error {
	return fmt.Errorf("%s:%d: %w", s.File, s.Line+line, fmt.Errorf(format, arguments...))
}

// Object is one object of a manifest. Runs share it, so copy before changing it.
type Object struct {
	// Object has its kind set. It is typed when builtin.Scheme knows its
	// group, and an *unstructured.Unstructured otherwise.
	runtime.Object
	// File and Line say where the object starts.
	File string
	Line int
	// JSON holds the fields that the user wrote, and no others.
	JSON []byte
	// Outdated is set if the object had an older version's fields, which Object and JSON have in today's form.
	Outdated error
	// Unknown names the first of the unknown fields that were dropped, which only an object with a UID can have.
	Unknown error

	node   *yaml.Node
	offset int // lines of File that precede the node's document
}

// Parse reads the objects in data, in order, with each List replaced by its
// items. As with kubectl, data without any object is an error.
func Parse(data []byte, at Source) ([]Object, error) {
	var r reader
	if err := r.read(data, at); err != nil {
		return nil, err
	}
	if len(r.objects) == 0 {
		return nil, at.errorf(1, "no objects found")
	}
	return r.objects, nil
}

// Load reads the files that Files lists.
func Load(paths ...string) ([]Object, error) {
	var r reader
	for _, path := range paths {
		files, err := Files(path)
		if err != nil {
			return nil, err
		}
		before := len(r.objects)
		for _, file := range files {
			if err := r.readFile(file); err != nil {
				return nil, err
			}
		}
		switch {
		case len(r.objects) > before:
		case isFolder(path):
			return nil, fmt.Errorf("%s: no objects found in the folder's .yaml, .yml and .json files", path)
		default:
			return nil, Source{File: path}.errorf(1, "no objects found")
		}
	}
	return r.objects, nil
}

func (r *reader) readFile(path string) error {
	if strings.HasPrefix(filepath.Base(path), "kustomization.") {
		return fmt.Errorf("%s: this is for kustomize, so render it first (kubectl kustomize)", path)
	}
	if filepath.Base(path) == "Chart.yaml" {
		return fmt.Errorf("%s: this is a Helm chart, so render it first (helm template)", path)
	}
	data, err := ReadFile(path)
	if err != nil {
		return err
	}
	return r.read(data, Source{File: path})
}

// ReadFile is os.ReadFile, but stops just beyond MaxSize, which Decode refuses.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, MaxSize+1))
}

// reader collects objects, and counts what they have used of the limits.
type reader struct {
	objects    []Object
	aliasBytes int
}

func (r *reader) read(data []byte, at Source) error {
	text, err := Decode(data, at)
	if err != nil {
		return err
	}
	if err := r.checkLimits(text, at); err != nil {
		return err
	}
	for part := range sections(text, at) {
		if err := r.readSection(part); err != nil {
			return err
		}
	}
	return nil
}
