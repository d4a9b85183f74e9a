package pasted

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/triage"
)

// knownMessages has the words with which the messages of Events about volumes start, by their reason.
var knownMessages = regexp.MustCompile(`(?P<FailedMount>MountVolume\.\w+ failed for volume|MountDevice failed to |driver name \S+ not found in the list|Unable to (?:attach or )?mount volumes)|` +
	`(?P<FailedMapVolume>MapVolume\.\w+ failed for volume)|` +
	`(?P<FailedAttachVolume>AttachVolume\.\w+ failed for volume|(?:Multi-Attach error|Waiting for detach) for volume)|` +
	`(?P<ProvisioningFailed>[Ff]ailed to provision volume with StorageClass|storageclass\.storage\.k8s\.io "\S+" not found)|` +
	`(?P<ExternalProvisioning>[Ww]aiting for a volume to be created,? either by)|` +
	`(?P<FailedBinding>no persistent volumes available for this claim)|` +
	`(?P<VolumeResizeFailed>resize volume "?\S+ (?:by resizer \S+ )?failed)|` +
	`(?P<FailedScheduling>0/\d+ nodes are available: |pod has unbound (?:immediate )?PersistentVolumeClaims)`)

// maxMessages bounds the bare messages that are kept, since each is sought in all Events.
const maxMessages = 100

func startsMessage(l line) bool {
	at := knownMessages.FindStringIndex(l.start())
	return at != nil && at[0] == 0
}

// findMessage gives the message of an Event that the first line has without the other columns, or "".
func findMessage(lines []line) string {
	l := lines[0]
	if l.role != textLine {
		return ""
	}
	at := knownMessages.FindStringIndex(l.start())
	if at == nil || triage.IsLogLine(l.text) {
		return ""
	}
	message := l.text[at[0]:]
	if strings.HasSuffix(l.text[:at[0]], "`") {
		message, _, _ = strings.Cut(message, "`")
		return message
	}
	return joinLines(message, lines[1:1+continuedMessage(message, lines[1:])])
}

func (r *reader) noteMessage(lines []line) {
	if message := findMessage(lines); message != "" && len(r.messages) < maxMessages {
		r.messages = append(r.messages, line{number: lines[0].number, text: message})
	}
}

// addMessages makes Events of bare messages, except those that only repeat a real Event, as prose does.
func (r *reader) addMessages() {
	const alike = 40
	var recorded strings.Builder
	for _, v := range r.views {
		if event, ok := v.object.(*corev1.Event); ok {
			recorded.WriteString(strings.Join(strings.Fields(event.Message), " ") + "\n")
		}
	}
	r.messages = slices.DeleteFunc(r.messages, func(l line) bool {
		text := strings.Join(strings.Fields(l.text), " ")
		return strings.Contains(recorded.String(), text[:min(len(text), alike)])
	})
	r.command = command{}
	for _, l := range r.messages {
		message := l.text
		event := (&node{line: l.number}).set("message", message).set("type", corev1.EventTypeWarning)
		for i, found := range knownMessages.FindStringSubmatch(message) {
			if i > 0 && found != "" {
				event.set("reason", knownMessages.SubexpNames()[i])
			}
		}
		if reason := event.text("reason"); reason == "ExternalProvisioning" || reason == "FailedBinding" {
			event.set("type", corev1.EventTypeNormal)
		}
		r.addEvent(event, reference{})
	}
}
