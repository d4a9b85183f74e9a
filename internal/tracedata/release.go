package tracedata

// ReleaseVerb is the verb of the note whose detail is the run's release of Kubernetes. A run of the default release has
// no such note.
const ReleaseVerb = "kubernetes"
