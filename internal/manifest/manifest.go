// Package manifest reads Kubernetes objects from YAML and JSON as kubectl does, and reports what is wrong with them
// as "FILE:LINE: cause".
//
// Each YAML document is parsed twice. sigs.k8s.io/yaml, which kubectl uses, decides what the document means. It
// keeps no line numbers, so yaml.v3 provides those, and the structure to check against the limits.
package manifest

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/text"
)

// Source says where data came from.
type Source struct {
	File string
	// Line is the number of lines that precede the data in File.
	Line int
}

// errorf returns an error for a line of the data, counted from 1.
func (s Source) errorf(line int, format string, arguments ...any) error {
	return fmt.Errorf("%s:%d: %w", s.File, s.Line+line, fmt.Errorf(format, arguments...))
}

func (s Source) place(line int) string { return fmt.Sprintf("%s:%d", s.File, s.Line+line) }

// Object is one object of a manifest. Runs share it, so make a copy before changing it.
type Object struct {
	// Object has its kind set. It is typed when builtin.Scheme knows its
	// group, and an *unstructured.Unstructured otherwise. It may also be a *DriverDefinition.
	runtime.Object
	// File and Line say where the object starts.
	File string
	Line int
	// JSON holds the fields that the user wrote, and no others.
	JSON []byte
	// Outdated is set if the object had the fields of an older API version. Object and JSON have them converted to
	// the current version.
	Outdated error
	// Unknown names the first unknown field that was dropped. Unknown fields are dropped only from an object with a
	// UID, and are an error in any other.
	Unknown error
	// Unread is set in the objects of a folder of which a part was not read, and describes that part.
	Unread string

	outline *outline
	offset  int // lines of File that precede the object's document
}

// Parse reads the objects in data, in order, with each List replaced by its
// items. As with kubectl, data without any object is an error.
func Parse(data []byte, at Source) ([]Object, error) { return new(reader).parseAll(data, at) }

func (r *reader) parseAll(data []byte, at Source) ([]Object, error) {
	if err := r.read(data, at); err != nil {
		return nil, err
	}
	if len(r.objects) == 0 {
		return nil, at.errorf(1, "no objects found")
	}
	if err := r.readClassFiles(); err != nil {
		return nil, err
	}
	return r.objects, nil
}

// Load reads the objects in files, folders and kustomizations. Each path must have at least one object.
func Load(paths ...string) ([]Object, error) { return new(reader).load(paths) }

func (r *reader) load(paths []string) ([]Object, error) {
	for _, path := range paths {
		before := len(r.objects)
		if err := r.readPath(path); err != nil {
			return nil, err
		}
		switch {
		case len(r.objects) > before:
		case isDirectory(path):
			return nil, fmt.Errorf("%s: no objects found in the folder's .yaml, .yml and .json files", path)
		default:
			return nil, Source{File: path}.errorf(1, "no objects found")
		}
	}
	if err := r.readClassFiles(); err != nil {
		return nil, err
	}
	return r.objects, nil
}

func (r *reader) readPath(path string) error {
	before := len(r.objects)
	files, renderings, extras, err := contentsOf(path)
	if err != nil {
		return err
	}
	for _, file := range files {
		if !IsKustomization(file) {
			err = r.readFile(file)
		} else if rendered, whole := renderings[file]; whole {
			// The lines of errors are those of what "kubectl kustomize" prints.
			err = r.read(rendered.data, Source{File: file + " (rendered)"})
		}
		if err != nil {
			return explainVersions(err, path, files)
		}
	}
	unread := describeExtras(path, extras)
	for i := before; i < len(r.objects); i++ {
		r.objects[i].Unread = unread
	}
	return nil
}

func (r *reader) readFile(path string) error {
	if filepath.Base(path) == "Chart.yaml" {
		return fmt.Errorf("%s: this is a Helm chart, so render it first (helm template)", path)
	}
	data, err := ReadFile(path)
	if err != nil {
		return err
	}
	return r.read(data, Source{File: path})
}

// ReadFile is os.ReadFile, except that it stops one byte after text.MaxSize. That is enough for the parser to
// reject the file as too large.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, text.MaxSize+1))
}

// reader collects objects. It keeps the counts for the limits that apply to several files together.
type reader struct {
	objects    []Object
	aliasBytes int
	cached     bool
}

func (r *reader) parse(data []byte, at Source) error {
	content, err := readText(data, at)
	if err != nil {
		return err
	}
	if err := r.checkLimits(content, at); err != nil {
		return err
	}
	for part := range sections(content, at) {
		if err := r.readSection(part); err != nil {
			return err
		}
	}
	return nil
}
