package kinds

import autoscalingv1 "k8s.io/api/autoscaling/v1"

// Scale is the body of the scale subresource. It is never stored.
var Scale = row{"Scale", namespaced, generic(Traits{})}.kind(autoscalingv1.SchemeGroupVersion)
