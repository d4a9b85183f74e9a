// Package scenarios runs scenarios on a simulated cluster: the real CSI sidecars and a
// driver, with a fake API server and modelled controllers around them, on a virtual clock.
//
// A scenario is a function of a [Cluster], or a script whose commands are its methods:
//
//	scenarios.Run(t, func(c *scenarios.Cluster) {
//		c.ApplyFile("testdata/claim.yaml")
//		c.Settle()
//		assertions.ClaimBound(c, "default/data")
//	})
//
// Nothing happens unless the scenario lets it. [Cluster.Step] takes one step,
// [Cluster.Advance] moves the clock, and [Cluster.Settle] runs until all is quiet.
//
// # Naming things
//
// An object is KIND/NAME or KIND/NAMESPACE/NAME, with any name for the kind that kubectl
// knows, or "va" for a VolumeAttachment. A step is PROCESS VERB [OBJECT] [--reply], such as
// "provisioner create pv" or "attacher ControllerPublishVolume --reply". Names may hold the
// wildcard *.
package scenarios
