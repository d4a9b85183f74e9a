package assertions

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
)

// Event asserts that an Event with this reason was recorded for the object, with a message
// that the regular expression matches. The empty expression matches any message.
func Event(c Cluster, ref, reason, message string) bool {
	c.Helper()
	matching, all, err := events(c, ref, reason, message)
	if err == nil && len(matching) == 0 {
		err = withHistory{failure(ref+" has no "+describeEvent(reason, message), section("its Events", all)), c, ref}
	}
	return report(c, err)
}

// NoEvent asserts the opposite of Event. The reason may be a glob, as it may in Event.
func NoEvent(c Cluster, ref, reason, message string) bool {
	c.Helper()
	matching, _, err := events(c, ref, reason, message)
	if !reject(c, cmp.Or(err, checkReason(c.Trace(), reason))) {
		return false
	}
	if len(matching) > 0 {
		err = withHistory{failure(ref+" has an unwanted "+describeEvent(reason, message), section("found", matching)), c, ref}
	}
	return report(c, err)
}

func describeEvent(reason, message string) string {
	if message == "" {
		return "Event " + reason
	}
	return fmt.Sprintf("Event %s matching %#q", reason, message)
}

// events returns the distinct Events of an object as text: those that match, and all.
func events(c Cluster, text, reason, message string) (matching, all []string, err error) {
	pattern, err := regexp.Compile(message)
	if err != nil {
		return nil, nil, err
	}
	ref, err := parseRef(c, text)
	if err != nil {
		return nil, nil, err
	}
	for _, step := range c.Trace() {
		for _, event := range step.Events {
			if !ref.Matches(event.Object) || slices.Contains(all, event.String()) {
				continue
			}
			all = append(all, event.String())
			if wildcard(reason, event.Reason) && pattern.MatchString(event.Message) {
				matching = append(matching, event.String())
			}
		}
	}
	return matching, all, nil
}
