package scenarios

import "k8s.io/apimachinery/pkg/runtime"

func (c *Cluster) addStaticSnapshot(runtime.Object) {}
