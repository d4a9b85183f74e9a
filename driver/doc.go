// Package driver has the types by which a CSI driver is plugged into a simulated cluster, and a mock driver.
//
// A [Driver] is a set of factories for the three CSI services. A simulated cluster calls them at every start of one of
// the driver's processes. [Pause] marks the points in a fake cloud at which a test can intervene. This package does
// not import the simulation, so a fake that calls Pause stays cheap to build.
//
// # The mock
//
// A [Mock] is a storage backend with volumes, snapshots, attachments and mounts, all in memory. It outlives the
// processes of its driver, as a cloud does. A scenario gets one from its cluster:
//
//	backend := cluster.Mock(driver.MockConfig{AttachLimit: 2})
//
// Tests read its state with [Mock.Volumes], [Mock.Attachments] and [Mock.Mounts], and change it without Kubernetes
// knowing with methods such as [Mock.RemoveVolume]. There is no file system: a mount is a record of a path, and an
// inline ephemeral volume is only a mount. A volume's data is a short string, which snapshots, clones and restored
// volumes inherit. Package faulty has variants of the mock with the bugs of real drivers.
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
// Neither the caller's deadline nor a crash of the driver stops an accepted operation. While a handler waits for it,
// other calls for that volume (on that node, for the Node service) get Aborted. After a crash, the next call for the
// volume waits for the operation to end and then does its own work. A retry then has nothing left to do, and the
// inverse call undoes the change.
//
// An error injected at a pause point stands for a failure to poll the cloud. The operation still completes, so the
// driver answers with a code that tells Kubernetes that the outcome is unknown.
package driver
