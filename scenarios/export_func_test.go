package scenarios

import "github.com/csisim/csisim/internal/search"

// SubjectOfFunc is what Explore searches, for a test that runs the campaign itself.
func SubjectOfFunc(scenario func(*Cluster), options ...Option) search.Subject {
	return search.OfFunc(internal(scenario), settingsOf(options).Options)
}
