// Package driver holds a mock CSI driver, and the way in for any other driver.
//
// A [Driver] is a set of factories for the three CSI services. A simulated cluster calls
// them at every start of one of the driver's processes. [Serve] puts the same services on
// a real listener.
//
// # The mock
//
// A [Mock] is a storage backend: volumes, snapshots, attachments and mounts, all in memory. It
// outlives the processes of its driver, as a cloud does.
//
//	backend := driver.NewMock(driver.MockConfig{AttachLimit: 2})
//	err := driver.Serve(ctx, backend.Driver(), "node-1", listener)
//
// Tests read its state with [Mock.Volumes], [Mock.Attachments] and [Mock.Mounts], and
// change it behind Kubernetes' back with methods such as [Mock.RemoveVolume]. There is no
// file system: a mount is a record of a path. An inline ephemeral volume is only a mount.
// A volume's data is a tag, which snapshots, clones and restored volumes inherit.
// Package faulty has variants of the mock with the bugs of real drivers.
//
// # Slow operations
//
// The mock is the model of a correct driver, so that what goes wrong around it is not its
// fault. By default a call does its work at once. With [MockConfig.Latency] or
// [MockConfig.PausePoints], a call that has something to change starts an operation: the
// backend accepts it, lets the latency pass, stops at a pause point, and makes the change.
//
//	Method                     Pause point
//	CreateVolume               creating
//	DeleteVolume               deleting
//	ControllerPublishVolume    attaching
//	ControllerUnpublishVolume  detaching
//	ControllerExpandVolume     expanding
//	ControllerModifyVolume     modifying
//	CreateSnapshot             cutting
//	DeleteSnapshot             deleting-snapshot
//	NodeExpandVolume           node-expanding
//	NodeStageVolume            staging
//	NodeUnstageVolume          unstaging
//	NodePublishVolume          publishing
//	NodeUnpublishVolume        unpublishing
//
// Neither the caller's deadline nor the driver's death stops an accepted operation. While
// a handler waits for it, other calls for that volume (on that node, for the Node service)
// get Aborted. After a crash the next call waits for it in the dead handler's place, and
// then does what is left: nothing for a retry, the undoing for the inverse call.
//
// An error injected at a pause point is a failed poll. The operation still completes, so
// the driver answers with a code that tells Kubernetes that the outcome is unknown.
package driver
