package syntax

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/tools/txtar"
)

// dashes includes the characters into which word processors turn "--".
const dashes = "-–—"

var (
	// nearMarker matches a mistyped file marker among the commands.
	nearMarker = regexp.MustCompile(`^(?:--+|[–—]+)[\s\pZ]*(?:([\w./-]*\w\.\w+)[\s\pZ]*[-–—]*|(\w[\w./-]*?)[\s\pZ]*[-–—]+)$`)
	// nearMarkerInFile matches one inside a file. It is stricter, because a file may hold any text.
	nearMarkerInFile = regexp.MustCompile(`^(?:--+|[–—]+)[\s\pZ]*([\w./-]+\.(?:ya?ml|json))[\s\pZ]*([-–—]*)$`)
)

// isMarker reports whether a line is a txtar file marker, such as "-- claim.yaml --".
func isMarker(line []byte) bool {
	return bytes.HasPrefix(line, []byte("-- ")) && len(txtar.Parse(bytes.TrimRight(line, blanks+"\n")).Files) > 0
}

// trimMarkers drops the spaces after file markers, which would hide them from txtar.
func trimMarkers(text []byte) []byte {
	trimmed := make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		if isMarker(line) {
			trimmed = append(append(trimmed, bytes.TrimRight(line, blanks+"\n")...), '\n')
		} else {
			trimmed = append(trimmed, line...)
		}
	}
	return trimmed
}

func startsWithDash(text string) bool {
	return strings.IndexAny(text, dashes) == 0
}

func checkCommandStart(line string) error {
	if !startsWithDash(line) {
		return nil
	}
	if match := nearMarker.FindStringSubmatch(line); match != nil {
		return markerError(match[1] + match[2])
	}
	return errors.New(`a command cannot start with a dash; keep a command on one line, ` +
		`and put manifests below a line such as "-- claim.yaml --"`)
}

func checkFileLine(line []byte) error {
	// The regular expression is too slow for every line of a large file.
	if !bytes.Contains(line, []byte(".y")) && !bytes.Contains(line, []byte(".json")) {
		return nil
	}
	match := nearMarkerInFile.FindSubmatch(bytes.TrimSpace(line))
	// If the line is indented and has no closing dashes, it may be a command-line argument in a YAML block.
	if match == nil || len(match[2]) == 0 && !startsWithDash(string(line)) {
		return nil
	}
	return markerError(string(match[1]))
}

func markerError(name string) error {
	return fmt.Errorf(`this is not quite a file marker; write "-- %s --" at the start of the line`, name)
}
