// Package modversion finds out which version of a module the running binary was built with.
package modversion

import (
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
)

// Devel is the version of code that is not a release of its module: a checkout, or a fork that replaces it.
const Devel = "(devel)"

var buildInfo = sync.OnceValue(func() *debug.BuildInfo {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info
	}
	return &debug.BuildInfo{}
})

// Of gives the version of a module, given the address of one of its functions.
func Of(module string, function uintptr) string {
	file, _ := runtime.FuncForPC(function).FileLine(function)
	return find(buildInfo(), module, file)
}

// find gives the version of a module. The build information of a test binary lists no
// dependencies, so there it goes by the path of one of the module's source files.
func find(info *debug.BuildInfo, module, file string) string {
	if info.Main.Path == module && info.Main.Version != "" {
		return info.Main.Version
	}
	for _, dependency := range info.Deps {
		switch {
		case dependency.Path != module:
		case dependency.Replace == nil:
			return dependency.Version
		case dependency.Replace.Path == module:
			return dependency.Replace.Version
		default:
			return Devel
		}
	}
	if _, rest, cached := strings.Cut(file, module+"@"); cached {
		version, _, _ := strings.Cut(rest, "/")
		return version
	}
	if root, _, vendored := strings.Cut(file, "/vendor/"+module+"/"); vendored {
		return inVendor(root+"/vendor/modules.txt", module)
	}
	return Devel
}

// inVendor reads the line "# MODULE VERSION", which for a replaced module goes on with "=> PATH [VERSION]".
func inVendor(list, module string) string {
	data, _ := os.ReadFile(list) // Without the list, the version is unknown.
	for line := range strings.Lines(string(data)) {
		switch words := strings.Fields(line); {
		case len(words) < 3 || words[0] != "#" || words[1] != module:
		case len(words) == 3:
			return words[2]
		case len(words) == 6 && words[4] == module:
			return words[5]
		}
	}
	return Devel
}
