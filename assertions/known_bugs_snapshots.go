package assertions

import "slices"

// The snapshot controller put the mark of deletion on the content in its cache.
func showsAnnotatedCache(l *ledger, i *incident) bool {
	c := l.lastContent(func(c *contentRecord) bool { return c.ref.String() == i.object })
	return c != nil && slices.ContainsFunc(l.snapshots.all, func(s *snapshotRecord) bool {
		return s.UID == c.Spec.VolumeSnapshotRef.UID && s.deleted > 0
	})
}
