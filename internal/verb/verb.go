// Package verb lists the verbs of steps, other than CSI methods and a driver's pause points.
package verb

// Watch is the verb of a watch event.
const Watch = "watch"

// API holds the verbs of requests to the API server.
var API = []string{
	"get", "list", "open-watch", "create", "update", "patch", "delete", "deletecollection",
	"get-status", "update-status", "patch-status", "get-scale", "update-scale", "patch-scale",
	"create-binding", "create-eviction", "update-finalize",
}

// Process holds the verbs of what happens to a process. Each is also the kind of its step.
var Process = []string{"start", "crash", "freeze", "thaw"}
