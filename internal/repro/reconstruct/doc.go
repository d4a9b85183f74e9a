// Package reconstruct turns the logs of a real provisioner and attacher into a script under which the embedded
// sidecars log the same things. It compares only flow messages: the lines about a PVC, a PV or a VolumeAttachment.
//
// [Read] does the first stage, and [Log.Follow] the others:
//
//  1. Parse. Each log entry becomes a message (message.go), with the help of a table of what the sidecars log
//     (known_messages.go). A line that names no object gets one from its neighbours (container.go). The inputs are
//     merged by time (read.go).
//  2. Find the objects. Identifiers that appear together belong to one volume (aliases.go). That gives an inventory
//     of volumes, nodes and classes (inventory.go, names.go), and tells which sync each message is from (syncs.go).
//  3. Infer the user's actions. An attach means that a pod was created, a released PV that its PVC was deleted, and
//     so on (actions.go). Some errors mean that an object was missing (preconditions.go), and a second start means
//     a crash (restarts.go). The commands for all these are in commands.go and manifests.go.
//  4. Replay. A simulated cluster does those actions (replay.go), takes only the steps that lead to the next message
//     (choose.go), and fails the calls that failed in the log (faults.go).
//  5. Compare. The run's own logs are parsed in the same way (run_log.go), and aligned with the real ones (align.go).
//  6. Search. Where a message is missed, the replay is repeated with small changes to its order (search.go).
//  7. Shrink. Package schedule reduces the best run to a short script that matches nearly as well (follow.go).
//
// Nothing here is random, so the same logs give the same script. Whatever the script needs and the logs do not say
// is reported in [Match].
package reconstruct
