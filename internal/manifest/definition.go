package manifest

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubejson "k8s.io/apimachinery/pkg/util/json"
)

// DriverDefinition is the file that Kubernetes' external storage e2e tests take as -storage.testdriver. It follows
// driverDefinition in test/e2e/storage/external/external.go, and has no apiVersion and no kind. It is no API object,
// and has the metadata of one only so that it can travel with a driver's manifests.
type DriverDefinition struct {
	metav1.TypeMeta   `json:"-"`
	metav1.ObjectMeta `json:"-"`

	DriverInfo            DriverInfo  `json:"DriverInfo"`
	StorageClass          ClassSource `json:"StorageClass"`
	SnapshotClass         ClassSource `json:"SnapshotClass"`
	VolumeAttributesClass ClassSource `json:"VolumeAttributesClass"`
	InlineVolumes         []ignored   `json:"InlineVolumes"`

	// These say how the e2e tests are to run.
	ShortName      ignored `json:"ShortName"`
	ClientNodeName ignored `json:"ClientNodeName"`
	NodeSelectors  ignored `json:"NodeSelectors"`
	Timeouts       ignored `json:"Timeouts"`

	// Place is FILE:LINE.
	Place string `json:"-"`
	// Unknown describes the fields that the format lacks. The e2e tests ignore those, so they are no error.
	Unknown []string `json:"-"`
}

// DriverInfo follows the type of that name in test/e2e/storage/framework/testdriver.go.
type DriverInfo struct {
	Name               string `json:"Name"`
	SupportedSizeRange struct {
		Min *resource.Quantity `json:"Min"`
		Max *resource.Quantity `json:"Max"`
	} `json:"SupportedSizeRange"`
	Capabilities         map[string]bool                     `json:"Capabilities"`
	RequiredAccessModes  []corev1.PersistentVolumeAccessMode `json:"RequiredAccessModes"`
	SupportedFsType      map[string]ignored                  `json:"SupportedFsType"`
	SupportedMountOption map[string]ignored                  `json:"SupportedMountOption"`
	RequiredMountOption  map[string]ignored                  `json:"RequiredMountOption"`
	TopologyKeys         []string                            `json:"TopologyKeys"`
	NumAllowedTopologies int32                               `json:"NumAllowedTopologies"`

	// These say how the e2e tests are to run.
	InTreePluginName                ignored `json:"InTreePluginName"`
	FeatureTag                      ignored `json:"FeatureTag"`
	TestTags                        ignored `json:"TestTags"`
	MaxFileSize                     ignored `json:"MaxFileSize"`
	StressTestOptions               ignored `json:"StressTestOptions"`
	VolumeSnapshotStressTestOptions ignored `json:"VolumeSnapshotStressTestOptions"`
	VolumeModifyStressTestOptions   ignored `json:"VolumeModifyStressTestOptions"`
	PerformanceTestOptions          ignored `json:"PerformanceTestOptions"`
}

// ClassSource says which class the tests use. FromName stands for one without parameters, and overrides the others.
type ClassSource struct {
	FromName bool   `json:"FromName"`
	FromFile string `json:"FromFile"`
	// FromExistingClassName is also set to the name of the class in FromFile, once that has been read.
	FromExistingClassName string `json:"FromExistingClassName"`
}

// ignored takes any value.
type ignored struct{}

func (*ignored) UnmarshalJSON([]byte) error { return nil }

// DeepCopyObject shares the maps and lists, which nothing changes.
func (d *DriverDefinition) DeepCopyObject() runtime.Object { return new(*d) }

func isDefinition(fields map[string]any) bool {
	_, hasInfo := fields["DriverInfo"]
	return hasInfo && fields["apiVersion"] == nil && fields["kind"] == nil
}

func (r *reader) addDefinition(s section, d document, fields map[string]any) error {
	definition := &DriverDefinition{}
	drop := func(field *problem) { definition.Unknown = append(definition.Unknown, field.cause) }
	if p := checkFields(fields, reflect.TypeOf(definition), drop); p != nil {
		return s.report(d, p)
	}
	data, err := kubejson.Marshal(fields)
	if err == nil {
		err = kubejson.Unmarshal(data, definition)
	}
	if err != nil {
		return s.errorf(d.node.Line, "%v", err)
	}
	if p := definition.DriverInfo.check(); p != nil {
		return s.report(d, p)
	}
	definition.Kind, definition.Name = "DriverDefinition", definition.DriverInfo.Name
	definition.Place = s.at.place(d.node.Line)
	r.objects = append(r.objects, Object{
		Object: definition, File: s.at.File, Line: s.at.Line + d.node.Line, JSON: data, outline: outlineOf(d.node), offset: s.at.Line,
	})
	return nil
}

func (info DriverInfo) check() *problem {
	sizes, least, most := path{"DriverInfo", "SupportedSizeRange"}, info.SupportedSizeRange.Min, info.SupportedSizeRange.Max
	switch {
	case info.Name == "":
		return problemf(path{"DriverInfo", "Name"}, "DriverInfo.Name is missing")
	case least != nil && least.Sign() < 0, most != nil && most.Sign() <= 0:
		return problemf(sizes, "%s has a size that is not positive", sizes)
	case least != nil && least.CmpInt64(1<<60) > 0:
		return problemf(sizes, "%s has a Min of more than 1Ei", sizes)
	case least != nil && most != nil && least.Cmp(*most) > 0:
		return problemf(sizes, "%s has a Min of %s, which is more than its Max of %s", sizes, least, most)
	}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOncePod}
	for _, mode := range info.RequiredAccessModes {
		if at := (path{"DriverInfo", "RequiredAccessModes"}); !slices.Contains(modes, mode) {
			return problemf(at, "%s has %q; the access modes are %v", at, mode, modes)
		}
	}
	return nil
}

// readClassFiles adds the classes that definitions name by their files, unless they have been read already.
func (r *reader) readClassFiles() error {
	for _, object := range r.objects {
		definition, ok := object.Object.(*DriverDefinition)
		if !ok {
			continue
		}
		for _, class := range []struct {
			kind   string
			source *ClassSource
		}{
			{"StorageClass", &definition.StorageClass},
			{"VolumeSnapshotClass", &definition.SnapshotClass},
			{"VolumeAttributesClass", &definition.VolumeAttributesClass},
		} {
			if err := r.readClassFile(object, class.kind, class.source); err != nil {
				return err
			}
		}
	}
	return nil
}

// readClassFile looks beside the definition, and then in the working directory, which stands for the tests' --repo-root.
// A file that is missing is no error, since many are written by a CI job.
func (r *reader) readClassFile(definition Object, kind string, source *ClassSource) error {
	if source.FromName || source.FromExistingClassName != "" || source.FromFile == "" {
		return nil
	}
	candidates := []string{source.FromFile}
	if !filepath.IsAbs(source.FromFile) {
		candidates = []string{filepath.Join(filepath.Dir(definition.File), source.FromFile), source.FromFile}
	}
	at := slices.IndexFunc(candidates, func(file string) bool {
		info, err := os.Stat(file)
		return err == nil && info.Mode().IsRegular()
	})
	if at < 0 {
		return nil
	}
	var file reader
	if err := file.readFile(candidates[at]); err != nil {
		return err
	}
	isClass := func(object Object) bool { return object.GetObjectKind().GroupVersionKind().Kind == kind }
	if len(file.objects) != 1 || !isClass(file.objects[0]) {
		return Source{File: definition.File}.errorf(definition.Line, "FromFile names %s, which must hold one %s and nothing else", candidates[at], kind)
	}
	source.FromExistingClassName = file.objects[0].Object.(metav1.Object).GetName()
	if !slices.ContainsFunc(r.objects, func(object Object) bool {
		return isClass(object) && object.Object.(metav1.Object).GetName() == source.FromExistingClassName
	}) {
		r.objects = append(r.objects, file.objects[0])
	}
	return nil
}
