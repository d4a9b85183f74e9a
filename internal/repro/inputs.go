package repro

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/pasted"
	"github.com/csisim/csisim/internal/repro/dump"
	"github.com/csisim/csisim/internal/repro/reconstruct"
	"github.com/csisim/csisim/internal/text"
	"github.com/csisim/csisim/internal/triage"
)

// maxDump bounds an input that is searched for objects. A longer one is streamed as a log.
const maxDump = 16 << 20

// separate tells logs from dumps by their content. An input that has both is both.
func separate(inputs []reconstruct.Input) (logs []reconstruct.Input, objects dump.Dump, err error) {
	var files []pasted.File
	var dumps []reconstruct.Input
	for _, input := range inputs {
		data, err := io.ReadAll(io.LimitReader(input, maxDump))
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", input.Name, err)
		}
		again := reconstruct.Input{Name: input.Name, Reader: io.MultiReader(bytes.NewReader(data), input.Reader)}
		decoded, _ := text.Decode(data) // What cannot be decoded is no dump.
		file := pasted.File{Name: input.Name, Data: data}
		if len(data) == maxDump || !hasObjects(file) {
			logs = append(logs, again)
			continue
		}
		files = append(files, file)
		if slices.ContainsFunc(strings.Split(string(decoded), "\n"), triage.IsLogLine) {
			logs = append(logs, again)
		} else {
			dumps = append(dumps, again)
		}
	}
	paste, err := pasted.Read(files...)
	if err != nil {
		return nil, nil, err
	}
	for _, object := range paste.Objects {
		objects = append(objects, object.Object)
	}
	// Events and statuses quote what the components log.
	if len(logs) == 0 {
		logs = dumps
	}
	return logs, objects, nil
}

func hasObjects(file pasted.File) bool {
	paste, err := pasted.Read(file)
	return err == nil && len(paste.Objects) > 0
}
