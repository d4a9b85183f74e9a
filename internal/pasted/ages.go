package pasted

import (
	"regexp"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/apiobject"
)

// age matches a duration as kubectl prints it.
const age = `(?:(?:\d+[ydhms])+|<unknown>|<invalid>)`

var (
	agePart  = regexp.MustCompile(`(\d{1,4})([ydhms])`)
	ageUnits = map[string]time.Duration{"y": 365 * 24 * time.Hour, "d": 24 * time.Hour, "h": time.Hour, "m": time.Minute, "s": time.Second}
	// unknownNow stands for the time at which kubectl printed an age. No cluster has a real time before it.
	unknownNow = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
)

// timeAgo gives the timestamp for the first age in a text.
func timeAgo(text string) string {
	moment := unknownNow
	for _, part := range agePart.FindAllStringSubmatch(text, 2) {
		count, _ := strconv.Atoi(part[1]) // It is a few digits.
		moment = moment.Add(-time.Duration(count) * ageUnits[part[2]])
	}
	return moment.Format(time.RFC3339)
}

// anchorAges counts ages back from the latest real time in the views, so that the two sorts of time can be compared.
func anchorAges(views []view) {
	var times []*metav1.Time
	latest := unknownNow
	for _, v := range views {
		meta := v.object.(metav1.Object)
		created := meta.GetCreationTimestamp()
		times = append(times, &created, meta.GetDeletionTimestamp())
		if event, ok := v.object.(*corev1.Event); ok {
			times = append(times, &event.FirstTimestamp, &event.LastTimestamp, &metav1.Time{Time: apiobject.LastSeen(event)})
		}
	}
	for _, moment := range times {
		if !moment.IsZero() && moment.After(latest) {
			latest = moment.Time
		}
	}
	for _, moment := range times {
		if !moment.IsZero() && !moment.After(unknownNow) {
			moment.Time = moment.Add(latest.Sub(unknownNow))
		}
	}
}
