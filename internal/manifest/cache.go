package manifest

import (
	"fmt"
	"slices"

	"github.com/csisim/csisim/internal/memo"
)

// readings spares a scenario in Go from parsing its manifests again in every run. It goes by their text, so a file that
// has changed is read anew.
var readings = memo.New[reading](4 << 20)

// reading is what one text adds to a reader.
type reading struct {
	objects    []Object
	aliasBytes int
	err        error
}

// ParseCached is Parse for a text that every run reads. Its objects are shared with other callers.
func ParseCached(data []byte, at Source) ([]Object, error) {
	return (&reader{cached: true}).parseAll(data, at)
}

// LoadCached is Load for files that every run reads. Its objects are shared with other callers.
func LoadCached(paths ...string) ([]Object, error) { return (&reader{cached: true}).load(paths) }

func (r *reader) read(data []byte, at Source) error {
	if !r.cached {
		return r.parse(data, at)
	}
	before := len(r.objects)
	known := readings.Get(func() reading {
		trial := *r
		err := trial.parse(data, at)
		return reading{slices.Clone(trial.objects[before:]), trial.aliasBytes, err}
	}, data, fmt.Append(nil, at.Line, before, r.aliasBytes), []byte(at.File))
	for _, object := range known.objects {
		if _, completedLater := object.Object.(*DriverDefinition); completedLater {
			object.Object = object.DeepCopyObject()
		}
		r.objects = append(r.objects, object)
	}
	r.aliasBytes = known.aliasBytes
	return known.err
}
