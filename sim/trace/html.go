package trace

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"html"
	"io"
	"strings"
)

// Timeline is a run to draw. Its Trace must be whole: caches are worked out from the first step on.
type Timeline struct {
	Title    string
	Trace    Trace
	Findings []Finding
	// AtFinding opens the page at the first of the Findings, with its steps marked.
	AtFinding bool
	// Failure says why the run did not pass. Without AtFinding, it opens the page at the last step.
	Failure string
	// NotSimulated lists what in the scenario bears on storage and had no effect.
	NotSimulated []string
}

//go:embed timeline
var pageSources embed.FS

// pageScripts share one scope, in this order.
var pageScripts = []string{"dom.js", "run.js", "rows.js", "diagram.js", "diff.js", "truths.js", "narration.js", "controls.js"}

// WriteHTML writes one page that steps through the run and needs no network. Equal timelines give equal bytes.
func (t Timeline) WriteHTML(w io.Writer) error {
	data, err := t.pageData()
	if err != nil {
		return err
	}
	packed, err := pack(data)
	if err != nil {
		return err
	}
	read := func(name string) string {
		text, failed := pageSources.ReadFile("timeline/" + name)
		err = errors.Join(err, failed)
		// A browser hashes the text with plain line ends, whatever the checkout has.
		return strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	page, style, script := read("timeline.html"), read("timeline.css"), ""
	for _, name := range pageScripts {
		script += read(name)
	}
	if err != nil {
		return err
	}
	_, err = strings.NewReplacer(
		"{{policy}}", "default-src 'none'; base-uri 'none'; form-action 'none'; script-src "+hashSource(script)+"; style-src "+hashSource(style),
		"{{title}}", html.EscapeString(oneLine(t.Title)), "{{style}}", style, "{{script}}", script, "{{data}}", packed,
	).WriteString(w, page)
	return err
}

// pack keeps the file small, and leaves no character of the run's text where it could be read as markup.
func pack(data *pageData) (string, error) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	err := errors.Join(json.NewEncoder(zipper).Encode(data), zipper.Close())
	return base64.StdEncoding.EncodeToString(packed.Bytes()), err
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
