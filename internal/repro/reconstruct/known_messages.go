package reconstruct

import (
	"regexp"
	"strings"

	"github.com/csisim/csisim/internal/names"
)

// messageFlags say what a message reveals about its sync or its object.
type messageFlags int

const (
	// startsSync marks the first message of a sync.
	startsSync messageFlags = 1 << iota
	attaching
	// attached marks a message about a VolumeAttachment that an earlier sync attached.
	attached
	detaching
	// released marks a message about a PV whose PVC is gone.
	released
	// terminating marks a message about a PV that is being deleted, or is gone.
	terminating
	// failing marks a message that an error causes, and that comes before the one with the error's text.
	failing
)

// messageInfo is what is known about one of the embedded sidecars' messages.
type messageInfo struct {
	sidecar, kind string
	// level is the lowest -v that prints it.
	level int
	flags messageFlags
	// succeeds names the CSI call that must just have succeeded, if any.
	succeeds string
}

// knownMessages lists the flow messages of the embedded sidecars, by their text.
var knownMessages = map[string]messageInfo{
	call: {level: 5}, response: {level: 5}, "Event occurred": {sidecar: provisioner},

	"Started VolumeAttachment processing":     {attacher, names.VA, 4, startsSync, ""},
	ignored:                                   {attacher, names.VA, 3, 0, ""},
	"VolumeAttachment was deleted, ignoring":  {attacher, names.VA, 3, detaching, ""},
	"Skipping VolumeAttachment for attacher":  {attacher, names.VA, 4, 0, ""},
	"CSIHandler: processing VolumeAttachment": {attacher, names.VA, 4, 0, ""},
	"CSIHandler: finished processing":         {attacher, names.VA, 4, 0, ""},
	"Error processing":                        {attacher, names.VA, 2, 0, ""},
	"Found nodeID in CSINode":                 {attacher, names.VA, 4, 0, ""},
	"Failed to get nodeID from CSINode":       {attacher, names.VA, 4, 0, ""},
	"Trivial sync started":                    {attacher, names.VA, 4, attaching, ""},
	"Marked VolumeAttachment as attached":     {attacher, names.VA, 2, attaching, ""},
	"VolumeAttachment is already attached":    {attacher, names.VA, 4, attached, ""},

	"Attaching":                                 {attacher, names.VA, 2, attaching, ""},
	"Starting attach operation":                 {attacher, names.VA, 4, attaching, ""},
	"Adding finalizer to PersistentVolume":      {attacher, names.VA, 4, attaching, ""},
	"PersistentVolume finalizer added":          {attacher, names.VA, 4, attaching, ""},
	"PersistentVolume finalizer is already set": {attacher, names.VA, 4, attaching, ""},
	"VolumeAttachment finalizer added":          {attacher, names.VA, 4, attaching, ""},
	"VolumeAttachment finalizer is already set": {attacher, names.VA, 4, attaching, ""},
	"NodeID annotation added":                   {attacher, names.VA, 4, attaching, ""},
	"NodeID annotation is already set":          {attacher, names.VA, 4, attaching, ""},
	"Attached":                                  {attacher, names.VA, 2, attaching, publish},
	"Marking as attached":                       {attacher, names.VA, 4, attaching, ""},
	"Marked as attached":                        {attacher, names.VA, 4, attaching, ""},
	"Fully attached":                            {attacher, names.VA, 4, attaching, ""},
	"Saving attach error":                       {attacher, names.VA, 4, attaching | failing, ""},
	"Saved attach error":                        {attacher, names.VA, 4, attaching | failing, ""},

	"Failed to save attach error to VolumeAttachment":           {attacher, names.VA, 2, attaching | failing, ""},
	"Failed to save detach error to VolumeAttachment":           {attacher, names.VA, 2, detaching | failing, ""},
	"Filesystem type not found in PV spec. Using defaultFSType": {attacher, names.VA, 4, attaching, ""},

	"Starting detach operation":            {attacher, names.VA, 4, detaching, ""},
	"VolumeAttachment is already detached": {attacher, names.VA, 4, detaching, ""},
	"Detaching":                            {attacher, names.VA, 2, detaching, ""},
	"Detached":                             {attacher, names.VA, 2, detaching, unpublish},
	"Marking as detached":                  {attacher, names.VA, 4, detaching, ""},
	"Finalizer removed":                    {attacher, names.VA, 4, detaching, ""},
	"Already fully detached":               {attacher, names.VA, 4, detaching, ""},
	"Fully detached":                       {attacher, names.VA, 4, detaching, ""},
	"Saving detach error":                  {attacher, names.VA, 4, detaching | failing, ""},
	"Saved detach error":                   {attacher, names.VA, 4, detaching | failing, ""},

	"Started PersistentVolume processing": {attacher, names.PV, 4, startsSync, ""},
	volumeGone:                            {attacher, names.PV, 3, terminating, ""},
	"Failed to remove finalizer from PersistentVolume": {attacher, names.PV, 0, terminating, ""},
	"Removed finalizer from PersistentVolume":          {attacher, names.PV, 2, terminating, ""},
	"CSIHandler: processing PersistentVolume":          {attacher, names.PV, 4, 0, ""},

	"CSIHandler: processing PersistentVolume: no deletion timestamp, ignoring":               {attacher, names.PV, 4, 0, ""},
	"CSIHandler: processing PersistentVolume: no finalizer, ignoring":                        {attacher, names.PV, 4, terminating, ""},
	"CSIHandler: processing PersistentVolume: no VolumeAttachment found, removing finalizer": {attacher, names.PV, 4, terminating, ""},
	stillInUse: {attacher, names.PV, 4, terminating, ""},

	"Started provisioning":        {provisioner, names.PVC, 4, startsSync, ""},
	"create volume rep":           {provisioner, names.PVC, 3, 0, createVolume},
	"set annotation on pv":        {provisioner, names.PVC, 5, 0, ""},
	"successfully created PV":     {provisioner, names.PVC, 2, 0, createVolume},
	"successfully created source": {provisioner, names.PVC, 5, 0, ""},
	"content source":              {provisioner, names.PVC, 5, 0, ""},
	"CreateVolume failed":         {provisioner, names.PVC, 5, 0, ""},
	"Volume is provisioned":       {provisioner, names.PVC, 4, 0, ""},
	"Succeeded":                   {provisioner, names.PVC, 4, 0, ""},
	"Saving volume":               {provisioner, names.PVC, 5, 0, ""},
	"Volume saved":                {provisioner, names.PVC, 5, 0, ""},
	"Failed to save volume":       {provisioner, names.PVC, 0, 0, ""},
	"Volume enqueued":             {provisioner, names.PVC, 5, 0, ""},
	"Retrying syncing claim":      {provisioner, names.PVC, 0, failing, ""},
	"error syncing claim":         {provisioner, names.PVC, 0, 0, ""},
	rescheduled:                   {provisioner, names.PVC, 2, 0, ""},

	"PersistentVolume already exists, skipping":                        {provisioner, names.PVC, 4, 0, ""},
	"Claim processing succeeded, removing PVC from claims in progress": {provisioner, names.PVC, 5, 0, ""},
	"Stop provisioning, removing PVC from claims in progress":          {provisioner, names.PVC, 5, 0, ""},
	"Final error received, removing PVC from claims in progress":       {provisioner, names.PVC, 2, failing, ""},
	"Temporary error received, adding PVC to claims in progress":       {provisioner, names.PVC, 2, failing, ""},

	"handleProtectionFinalizer":          {provisioner, names.PV, 4, startsSync, ""},
	"shouldDelete":                       {provisioner, names.PV, 5, 0, ""},
	"shouldDelete is true":               {provisioner, names.PV, 5, released, ""},
	"Started deleting":                   {provisioner, names.PV, 4, released, ""},
	"no deletion secrets":                {provisioner, names.PV, 5, released, ""},
	"Volume deletion postponed":          {provisioner, names.PV, 4, released, ""},
	"Volume deletion failed":             {provisioner, names.PV, 0, released, ""},
	"Volume deleted":                     {provisioner, names.PV, 4, released, deleteVolume},
	"Failed to delete persistentvolume":  {provisioner, names.PV, 0, released, ""},
	"PersistentVolume deleted succeeded": {provisioner, names.PV, 4, released, ""},
	"Retrying syncing volume":            {provisioner, names.PV, 0, failing, ""},
	"error syncing volume":               {provisioner, names.PV, 0, 0, ""},
	retained:                             {provisioner, names.PV, 5, released, ""},

	"shouldDelete is false: PersistentVolumePhase is not Released": {provisioner, names.PV, 5, 0, ""},
	"shouldDelete is false: finalizer already removed from volume": {provisioner, names.PV, 5, terminating, ""},
	"shouldDelete is false: DeletionTimestamp != nil":              {provisioner, names.PV, 5, terminating, ""},
}

const (
	// ignored is logged for a watch event, so it can appear in the middle of a sync.
	ignored     = "Ignoring VolumeAttachment change"
	stillInUse  = "CSIHandler: processing PersistentVolume: VolumeAttachment was found"
	volumeGone  = "PersistentVolume was deleted, ignoring"
	retained    = "shouldDelete is false: volume does not have Delete reclaim policy"
	rescheduled = "Volume rescheduled because"
)

// unstructuredMessages gives a fixed text to each flow message that the provisioner still logs without keys.
var unstructuredMessages = []struct {
	pattern *regexp.Regexp
	text    string
}{
	{regexp.MustCompile(`^create volume rep: `), "create volume rep"},
	{regexp.MustCompile(`^createVolumeOperation: set annotation .* on pv \[(?P<volume>\S+)\]`), "set annotation on pv"},
	{regexp.MustCompile(`^successfully created PV (?P<volume>\S+) for PVC \S+ and csi volume name (?P<handle>.*)`), "successfully created PV"},
	{regexp.MustCompile(`^successfully created PV \{`), "successfully created source"},
	{regexp.MustCompile(`^CreateVolume failed, supports topology = \w+, node selected (?P<selected>\S*)`), "CreateVolume failed"},
	{regexp.MustCompile(`^VolumeContentSource_(Volume|Snapshot) `), "content source"},
	{regexp.MustCompile(`^volume (?P<volume>\S+) does not need any deletion secrets`), "no deletion secrets"},
}

// startMessages has the message with which each sidecar begins its work.
var startMessages = map[string]string{"Starting CSI attacher": attacher, "Starting provisioner controller": provisioner}

// bootingSidecar returns the sidecar that logs this text as its process starts, which is before any leader election.
// It returns "" for other texts.
func bootingSidecar(text string) string {
	switch {
	case strings.HasPrefix(text, "Detected CSI driver "):
		return provisioner
	case strings.HasPrefix(text, "CSI driver ") && strings.Contains(text, " ControllerPublishUnpublish, using "):
		return attacher
	}
	return ""
}
