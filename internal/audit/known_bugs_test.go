package audit

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/version"
)

func TestDocsListChecksAndKnownBugs(t *testing.T) {
	page, err := os.ReadFile("../../docs/checks.md")
	require.NoError(t, err)
	// The page words each summary for its readers, so only the names and the rules are compared.
	var documented []string
	for _, check := range Checks() {
		documented = append(documented, check.Name)
		row := regexp.MustCompile("(?m)^\\| `" + check.Name + "` \\|.*$").Find(page)
		assert.NotEmpty(t, row, "docs/checks.md needs a row for the check %s", check.Name)
		assert.Contains(t, string(row), check.Rule, "the rules of %s", check.Name)
		if slices.ContainsFunc(TraceChecks(), func(other Check) bool { return other.Name == check.Name }) {
			assert.Regexp(t, `(?m)^\| ([a-z-]+, )*`+check.Name+`(, [a-z-]+)* \|`, string(page), "docs/checks.md must say what counts as a case")
		}
		for _, id := range regexp.MustCompile(`[A-Z]\d+`).FindAllString(check.Rule, -1) {
			assert.True(t, strings.Contains(string(page), "\n| "+id+" | "), "docs/checks.md needs a row for the rule %s", id)
		}
	}
	for _, bug := range knownBugs {
		documented = append(documented, bug.name)
		row := regexp.MustCompile("(?m)^\\| `" + bug.name + "` \\|[^|]*`" + bug.check + "`")
		assert.True(t, row.Match(page), "docs/checks.md needs a row for %s that names the check %s", bug.name, bug.check)
	}
	for section := range strings.SplitSeq(string(page), "\n## ") {
		if strings.HasPrefix(section, "# Checks") || strings.HasPrefix(section, "Known findings") {
			for _, row := range regexp.MustCompile("(?m)^\\| `([a-z-]+)` \\|").FindAllStringSubmatch(section, -1) {
				assert.Contains(t, documented, row[1], "a row names nothing that exists")
			}
		}
	}
}

func TestAKnownBugExcusesOnlyTheVersionsThatHaveIt(t *testing.T) {
	fixed := knownBug{name: "attacher-stale-finalizer-patch", blame: names.Attacher}
	open := knownBug{name: "double-publish", blame: names.Attacher}
	attacher := func(release string) []version.Part {
		return []version.Part{{Name: "external-attacher", Version: release}}
	}
	assert.Empty(t, fixed.whyNotIn(attacher("v4.11.0")))
	assert.Equal(t, "external-attacher fixed that in v4.12.0, and this build has v4.12.0", fixed.whyNotIn(attacher("v4.12.0")))
	assert.NotEmpty(t, fixed.whyNotIn(attacher("v4.13.1")))
	assert.Empty(t, open.whyNotIn(attacher("v4.13.1")))
	assert.Empty(t, open.whyNotIn(attacher("v4.13.2-0.20260801000000-0123456789ab")))
	assert.Equal(t, "this build replaces external-attacher with other code", open.whyNotIn(attacher("(devel)")))
	assert.Empty(t, knownBug{blame: names.Provisioner}.whyNotIn(attacher("(devel)")))
	assert.True(t, isUpstream(names.Attacher, attacher("v4.13.1")))
	assert.False(t, isUpstream(names.Attacher, attacher("(devel)")), "a late write must not excuse a fork")

	var built []string
	for _, part := range version.All() {
		built = append(built, part.Name)
	}
	for _, modules := range modulesOf {
		assert.Subset(t, built, modules)
	}
}
