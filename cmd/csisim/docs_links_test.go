//go:build unix

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDocsLinksResolve(t *testing.T) {
	linked := map[string]bool{"README.md": true}
	pages := manual(t)
	for _, p := range pages {
		for _, target := range p.relativeLinks() {
			file, anchor, _ := strings.Cut(target, "#")
			name := p.name
			if file != "" {
				name = filepath.Join(filepath.Dir(p.name), file)
			}
			linked[name] = linked[name] || p.name == "README.md"
			if _, err := os.Stat(filepath.Join(checkout, name)); assert.NoError(t, err, p.name) && anchor != "" {
				assert.Contains(t, parsePage(name, checkoutFile(t, name)).anchors(), anchor, "%s links to %s", p.name, target)
			}
		}
	}
	for _, p := range pages {
		assert.True(t, linked[p.name], "the README has no link to %s", p.name)
	}
}

var (
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)|\bsrc(?:set)?="([^"]+)"`)
)

// anchors are spelled as GitHub spells them.
func (p page) anchors() (anchors []string) {
	for _, title := range heading.FindAllStringSubmatch(p.prose, -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
	}
	return anchors
}

func (p page) relativeLinks() (targets []string) {
	for _, found := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, "code"), -1) {
		if target := found[1] + found[2]; !strings.Contains(target, "://") {
			targets = append(targets, target)
		}
	}
	return targets
}
