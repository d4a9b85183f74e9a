// Package bundled embeds the scenarios and lessons that come with the csisim command. It is not part of the promised API.
package bundled

import "embed"

// Files holds a script for each scenario.
//
//go:embed *.txtar
var Files embed.FS
