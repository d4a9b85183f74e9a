package reconstruct

import (
	"regexp"
	"strings"
)

// trait is something that a message gives away.
type trait int

const (
	// begins marks the first message of a sync.
	begins trait = 1 << iota
	attaching
	// attached is said of a VolumeAttachment that an earlier sync attached.
	attached
	detaching
	released
	// terminating is said of a PersistentVolume that is being deleted, or is gone.
	terminating
	// failing messages lead up to the one that has the error.
	failing
)

// meaning is what is known of one of the embedded sidecars' messages.
type meaning struct {
	sidecar, kind string
	// level is the -v that prints it.
	level  int
	traits trait
	// succeeds names the call that has just been answered OK.
	succeeds string
}

var vocabulary = map[string]meaning{
	call: {level: 5}, response: {level: 5}, "Event occurred": {sidecar: provisioner},

	"Started VolumeAttachment processing":     {attacher, "va", 4, begins, ""},
	ignored:                                   {attacher, "va", 3, 0, ""},
	"VolumeAttachment was deleted, ignoring":  {attacher, "va", 3, detaching, ""},
	"Skipping VolumeAttachment for attacher":  {attacher, "va", 4, 0, ""},
	"CSIHandler: processing VolumeAttachment": {attacher, "va", 4, 0, ""},
	"CSIHandler: finished processing":         {attacher, "va", 4, 0, ""},
	"Error processing":                        {attacher, "va", 2, 0, ""},
	"Found nodeID in CSINode":                 {attacher, "va", 4, 0, ""},
	"Failed to get nodeID from CSINode":       {attacher, "va", 4, 0, ""},
	"Trivial sync started":                    {attacher, "va", 4, attaching, ""},
	"Marked VolumeAttachment as attached":     {attacher, "va", 2, attaching, ""},
	"VolumeAttachment is already attached":    {attacher, "va", 4, attached, ""},

	"Attaching":                                 {attacher, "va", 2, attaching, ""},
	"Starting attach operation":                 {attacher, "va", 4, attaching, ""},
	"Adding finalizer to PersistentVolume":      {attacher, "va", 4, attaching, ""},
	"PersistentVolume finalizer added":          {attacher, "va", 4, attaching, ""},
	"PersistentVolume finalizer is already set": {attacher, "va", 4, attaching, ""},
	"VolumeAttachment finalizer added":          {attacher, "va", 4, attaching, ""},
	"VolumeAttachment finalizer is already set": {attacher, "va", 4, attaching, ""},
	"NodeID annotation added":                   {attacher, "va", 4, attaching, ""},
	"NodeID annotation is already set":          {attacher, "va", 4, attaching, ""},
	"Attached":                                  {attacher, "va", 2, attaching, publish},
	"Marking as attached":                       {attacher, "va", 4, attaching, ""},
	"Marked as attached":                        {attacher, "va", 4, attaching, ""},
	"Fully attached":                            {attacher, "va", 4, attaching, ""},
	"Saving attach error":                       {attacher, "va", 4, attaching | failing, ""},
	"Saved attach error":                        {attacher, "va", 4, attaching | failing, ""},

	"Failed to save attach error to VolumeAttachment":           {attacher, "va", 2, attaching | failing, ""},
	"Failed to save detach error to VolumeAttachment":           {attacher, "va", 2, detaching | failing, ""},
	"Filesystem type not found in PV spec. Using defaultFSType": {attacher, "va", 4, attaching, ""},

	"Starting detach operation":            {attacher, "va", 4, detaching, ""},
	"VolumeAttachment is already detached": {attacher, "va", 4, detaching, ""},
	"Detaching":                            {attacher, "va", 2, detaching, ""},
	"Detached":                             {attacher, "va", 2, detaching, unpublish},
	"Marking as detached":                  {attacher, "va", 4, detaching, ""},
	"Finalizer removed":                    {attacher, "va", 4, detaching, ""},
	"Already fully detached":               {attacher, "va", 4, detaching, ""},
	"Fully detached":                       {attacher, "va", 4, detaching, ""},
	"Saving detach error":                  {attacher, "va", 4, detaching | failing, ""},
	"Saved detach error":                   {attacher, "va", 4, detaching | failing, ""},

	"Started PersistentVolume processing": {attacher, "pv", 4, begins, ""},
	volumeGone:                            {attacher, "pv", 3, terminating, ""},
	"Failed to remove finalizer from PersistentVolume": {attacher, "pv", 0, terminating, ""},
	"Removed finalizer from PersistentVolume":          {attacher, "pv", 2, terminating, ""},
	"CSIHandler: processing PersistentVolume":          {attacher, "pv", 4, 0, ""},

	"CSIHandler: processing PersistentVolume: no deletion timestamp, ignoring":               {attacher, "pv", 4, 0, ""},
	"CSIHandler: processing PersistentVolume: no finalizer, ignoring":                        {attacher, "pv", 4, terminating, ""},
	"CSIHandler: processing PersistentVolume: no VolumeAttachment found, removing finalizer": {attacher, "pv", 4, terminating, ""},
	stillInUse: {attacher, "pv", 4, terminating, ""},

	"Started provisioning":        {provisioner, "pvc", 4, begins, ""},
	"create volume rep":           {provisioner, "pvc", 3, 0, createVolume},
	"set annotation on pv":        {provisioner, "pvc", 5, 0, ""},
	"successfully created PV":     {provisioner, "pvc", 2, 0, createVolume},
	"successfully created source": {provisioner, "pvc", 5, 0, ""},
	"content source":              {provisioner, "pvc", 5, 0, ""},
	"CreateVolume failed":         {provisioner, "pvc", 5, 0, ""},
	"Volume is provisioned":       {provisioner, "pvc", 4, 0, ""},
	"Succeeded":                   {provisioner, "pvc", 4, 0, ""},
	"Saving volume":               {provisioner, "pvc", 5, 0, ""},
	"Volume saved":                {provisioner, "pvc", 5, 0, ""},
	"Failed to save volume":       {provisioner, "pvc", 0, 0, ""},
	"Volume enqueued":             {provisioner, "pvc", 5, 0, ""},
	"Retrying syncing claim":      {provisioner, "pvc", 0, failing, ""},
	"error syncing claim":         {provisioner, "pvc", 0, 0, ""},
	rescheduled:                   {provisioner, "pvc", 2, 0, ""},

	"PersistentVolume already exists, skipping":                        {provisioner, "pvc", 4, 0, ""},
	"Claim processing succeeded, removing PVC from claims in progress": {provisioner, "pvc", 5, 0, ""},
	"Stop provisioning, removing PVC from claims in progress":          {provisioner, "pvc", 5, 0, ""},
	"Final error received, removing PVC from claims in progress":       {provisioner, "pvc", 2, failing, ""},
	"Temporary error received, adding PVC to claims in progress":       {provisioner, "pvc", 2, failing, ""},

	"handleProtectionFinalizer":          {provisioner, "pv", 4, begins, ""},
	"shouldDelete":                       {provisioner, "pv", 5, 0, ""},
	"shouldDelete is true":               {provisioner, "pv", 5, released, ""},
	"Started deleting":                   {provisioner, "pv", 4, released, ""},
	"no deletion secrets":                {provisioner, "pv", 5, released, ""},
	"Volume deletion postponed":          {provisioner, "pv", 4, released, ""},
	"Volume deletion failed":             {provisioner, "pv", 0, released, ""},
	"Volume deleted":                     {provisioner, "pv", 4, released, deleteVolume},
	"Failed to delete persistentvolume":  {provisioner, "pv", 0, released, ""},
	"PersistentVolume deleted succeeded": {provisioner, "pv", 4, released, ""},
	"Retrying syncing volume":            {provisioner, "pv", 0, failing, ""},
	"error syncing volume":               {provisioner, "pv", 0, 0, ""},
	retained:                             {provisioner, "pv", 5, released, ""},

	"shouldDelete is false: PersistentVolumePhase is not Released": {provisioner, "pv", 5, 0, ""},
	"shouldDelete is false: finalizer already removed from volume": {provisioner, "pv", 5, terminating, ""},
	"shouldDelete is false: DeletionTimestamp != nil":              {provisioner, "pv", 5, terminating, ""},
}

const (
	// ignored is said of a watch event, even in the middle of a sync.
	ignored     = "Ignoring VolumeAttachment change"
	stillInUse  = "CSIHandler: processing PersistentVolume: VolumeAttachment was found"
	volumeGone  = "PersistentVolume was deleted, ignoring"
	retained    = "shouldDelete is false: volume does not have Delete reclaim policy"
	rescheduled = "Volume rescheduled because"
)

// prose gives a name to each flow message that is still unstructured.
var prose = []struct {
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

// starts has the message with which each sidecar begins its work.
var starts = map[string]string{"Starting CSI attacher": attacher, "Starting provisioner controller": provisioner}

// boots names the sidecar that says a message as its process starts, which is before it may lead.
func boots(text string) string {
	switch {
	case strings.HasPrefix(text, "Detected CSI driver "):
		return provisioner
	case strings.HasPrefix(text, "CSI driver ") && strings.Contains(text, " ControllerPublishUnpublish, using "):
		return attacher
	}
	return ""
}
