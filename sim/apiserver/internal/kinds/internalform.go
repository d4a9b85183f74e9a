package kinds

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/diff"
)

// The real server validates the internal types of k8s.io/kubernetes/pkg/apis/core/types.go, and prints them in its
// messages. They have no JSON tags, so every field appears under its Go name, even if it is empty. This file prints the
// public types in the same way.

// layouts lists the internal fields of each type whose public form has another order, or has gained fields since 1.34.
var layouts = map[reflect.Type]string{
	reflect.TypeFor[corev1.PersistentVolumeSource](): "GCEPersistentDisk AWSElasticBlockStore HostPath Glusterfs NFS RBD Quobyte ISCSI " +
		"FlexVolume Cinder CephFS FC Flocker AzureFile VsphereVolume AzureDisk PhotonPersistentDisk PortworxVolume ScaleIO Local StorageOS CSI",
	reflect.TypeFor[corev1.VolumeSource](): "HostPath EmptyDir GCEPersistentDisk AWSElasticBlockStore GitRepo Secret NFS ISCSI Glusterfs " +
		"PersistentVolumeClaim RBD Quobyte FlexVolume Cinder CephFS Flocker DownwardAPI FC AzureFile ConfigMap VsphereVolume AzureDisk " +
		"PhotonPersistentDisk Projected PortworxVolume ScaleIO StorageOS CSI Ephemeral Image",
	reflect.TypeFor[corev1.PodSpec](): "Volumes InitContainers Containers EphemeralContainers RestartPolicy TerminationGracePeriodSeconds " +
		"ActiveDeadlineSeconds DNSPolicy NodeSelector ServiceAccountName AutomountServiceAccountToken NodeName SecurityContext " +
		"ImagePullSecrets Hostname Subdomain SetHostnameAsFQDN Affinity SchedulerName Tolerations HostAliases PriorityClassName Priority " +
		"PreemptionPolicy DNSConfig ReadinessGates RuntimeClassName Overhead EnableServiceLinks TopologySpreadConstraints OS " +
		"SchedulingGates ResourceClaims Resources HostnameOverride",
	reflect.TypeFor[corev1.VolumeMount]():             "Name ReadOnly RecursiveReadOnly MountPath SubPath MountPropagation SubPathExpr",
	reflect.TypeFor[corev1.EmptyDirVolumeSource]():    "Medium SizeLimit",
	reflect.TypeFor[storagev1.VolumeAttachmentSpec](): "Attacher Source NodeName",
}

// hostFields are the fields of a PodSpec that the internal type keeps in its SecurityContext.
var hostFields = []string{"HostNetwork", "HostPID", "HostIPC", "ShareProcessNamespace", "HostUsers"}

// internalForm returns a value that prints as the internal version of value does.
func internalForm(value any) any {
	reflected := reflect.ValueOf(value)
	switch reflected.Kind() {
	case reflect.Pointer, reflect.Struct, reflect.Slice:
		return toInternal(reflected)
	default:
		return value
	}
}

func internalDiff[T any](old, changed T) string {
	return diff.Diff(internalForm(old), internalForm(changed))
}

func toInternal(value reflect.Value) any {
	switch value.Kind() {
	case reflect.Pointer:
		if !value.IsNil() {
			return toInternal(value.Elem())
		}
	case reflect.Slice:
		if !value.IsNil() && value.Type().Elem().Kind() == reflect.Struct {
			items := make([]any, value.Len())
			for i := range items {
				items[i] = toInternal(value.Index(i))
			}
			return items
		}
	case reflect.Struct:
		if strings.HasPrefix(value.Type().PkgPath(), "k8s.io/api/") {
			return membersOf(value)
		}
	}
	return value.Interface()
}

// member is one field. A member without a name is an embedded struct, whose fields are printed in its place.
type member struct {
	name  string
	value any
}

// members is a JSON object that keeps its order.
type members []member

func membersOf(value reflect.Value) members {
	names := strings.Fields(layouts[value.Type()])
	if len(names) == 0 {
		for i := range value.NumField() {
			names = append(names, value.Type().Field(i).Name)
		}
	}
	var all members
	for _, name := range names {
		declared, _ := value.Type().FieldByName(name)
		converted := toInternal(value.FieldByIndex(declared.Index))
		inner, isObject := converted.(members)
		switch {
		case declared.Type == reflect.TypeFor[metav1.ObjectMeta]():
			all = append(all, member{value: converted})
		case isObject && declared.Anonymous:
			all = append(all, inner...)
		case isObject && declared.Type == reflect.TypeFor[*corev1.PodSecurityContext]():
			var host members
			for _, moved := range hostFields {
				host = append(host, member{moved, value.FieldByName(moved).Interface()})
			}
			all = append(all, member{name, append(host, inner...)})
		default:
			all = append(all, member{name, converted})
		}
	}
	return all
}

func (m members) MarshalJSON() ([]byte, error) {
	var parts [][]byte
	for _, member := range m {
		value, err := json.Marshal(member.value)
		if err != nil {
			return nil, err
		}
		if member.name != "" {
			parts = append(parts, fmt.Appendf(nil, "%q:%s", member.name, value))
		} else if fields := value[1 : len(value)-1]; len(fields) > 0 {
			parts = append(parts, fields)
		}
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(parts, []byte(","))), nil
}
