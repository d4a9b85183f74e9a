package apiserver

import (
	"k8s.io/apimachinery/pkg/runtime"
)

// Restore stores an object from another cluster, as a restore of etcd would. The object keeps its UID, status and
// times, and skips admission and validation. It gets a new resourceVersion, and replaces any object of the same name.
func (s *Server) Restore(resource *Resource, namespace string, object runtime.Object) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	c, err := s.begin(Request{Verb: Create, Resource: resource.GroupVersionResource, Namespace: namespace, Object: object})
	if err != nil {
		return err
	}
	restored, err := c.body()
	if err != nil {
		return err
	}
	path := c.table.resource.GroupResource().String() + "/" + c.Namespace + "/" + restored.GetName()
	if restored.GetUID() == "" {
		restored.SetUID(s.names.uid(path))
	}
	s.names.creations[path]++
	if _, err := c.save(c.table.find(key(c.Namespace, restored.GetName())), restored); err != nil {
		return err
	}
	return c.reconcileCRDs()
}
