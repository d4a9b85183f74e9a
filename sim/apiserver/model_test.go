package apiserver_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/csisim/csisim/sim/apiserver"
)

var configMaps = corev1.SchemeGroupVersion.WithResource("configmaps")

// modelled is the part of an object that the model tracks.
type modelled struct {
	colour            string
	held, terminating bool
	version           int
}

func modelOf(object runtime.Object) (string, modelled) {
	meta := object.(metav1.Object)
	version, _ := strconv.Atoi(meta.GetResourceVersion())
	return meta.GetName(), modelled{meta.GetLabels()["colour"], len(meta.GetFinalizers()) > 0,
		meta.GetDeletionTimestamp() != nil, version}
}

type modelEvent struct {
	kind   watch.EventType
	name   string
	object modelled
}

// model is a reference implementation of the store, as a list of its states. states[i] is the state at version first+i.
type model struct {
	first  int
	states []map[string]modelled
}

func (m *model) now() map[string]modelled { return m.states[len(m.states)-1] }
func (m *model) version() int             { return m.first + len(m.states) - 1 }

// put stores an object, or removes it if the object is nil.
func (m *model) put(name string, object *modelled) {
	next := maps.Clone(m.now())
	delete(next, name)
	if object != nil {
		object.version = m.version() + 1
		next[name] = *object
	}
	m.states = append(m.states, next)
}

func (m *model) at(version int, colour string) map[string]modelled {
	selected := maps.Clone(m.states[version-m.first])
	maps.DeleteFunc(selected, func(_ string, object modelled) bool { return colour != "" && object.colour != colour })
	return selected
}

// since returns the watch events that follow a version, by comparing each selected state with the next.
func (m *model) since(version int, colour string) (events []modelEvent) {
	for ; version < m.version(); version++ {
		before, after := m.at(version, colour), m.at(version+1, colour)
		for name, object := range after {
			if old, was := before[name]; !was {
				events = append(events, modelEvent{watch.Added, name, object})
			} else if old != object {
				events = append(events, modelEvent{watch.Modified, name, object})
			}
		}
		for name, old := range before {
			if _, is := after[name]; !is {
				old.version = version + 1
				events = append(events, modelEvent{watch.Deleted, name, old})
			}
		}
	}
	return events
}

// write applies a request to the model, and returns the reason if it is refused. If wanted has a version, that is a
// precondition.
func (m *model) write(verb apiserver.Verb, name string, wanted modelled, dryRun bool) metav1.StatusReason {
	old, exists := m.now()[name]
	next := &modelled{wanted.colour, wanted.held, old.terminating, old.version}
	switch {
	case verb == apiserver.Create && exists:
		return metav1.StatusReasonAlreadyExists
	case verb == apiserver.Create:
	case !exists:
		return metav1.StatusReasonNotFound
	case wanted.version != 0 && wanted.version != old.version:
		return metav1.StatusReasonConflict
	case verb == apiserver.Delete && old.held:
		next = &modelled{old.colour, true, true, old.version}
	case verb == apiserver.Delete, old.terminating && !wanted.held:
		next = nil
	}
	if !dryRun && (next == nil || *next != old) {
		m.put(name, next)
	}
	return ""
}

func requestFor(verb apiserver.Verb, name string, wanted modelled, dryRun bool) apiserver.Request {
	request := apiserver.Request{Verb: verb, Resource: configMaps, Namespace: "default", Name: name, DryRun: dryRun}
	meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{"colour": wanted.colour}}
	finalizers, condition := "null", ""
	if wanted.held {
		meta.Finalizers, finalizers = []string{"example.com/hold"}, `["example.com/hold"]`
	}
	if wanted.version != 0 && verb != apiserver.Create {
		meta.ResourceVersion = strconv.Itoa(wanted.version)
		condition = fmt.Sprintf(`,"resourceVersion":%q`, meta.ResourceVersion)
	}
	switch verb {
	case apiserver.Create:
		request.Name, request.Object = "", &corev1.ConfigMap{ObjectMeta: meta}
	case apiserver.Update:
		request.Object = &corev1.ConfigMap{ObjectMeta: meta}
	case apiserver.Patch:
		request.PatchType = types.MergePatchType
		request.Patch = fmt.Appendf(nil, `{"metadata":{"labels":{"colour":%q},"finalizers":%s%s}}`, wanted.colour,
			finalizers, condition)
	default:
		if condition != "" {
			request.DeleteOptions.Preconditions = &metav1.Preconditions{ResourceVersion: &meta.ResourceVersion}
		}
	}
	return request
}

func selecting(colour string) metav1.ListOptions {
	if colour == "" {
		return metav1.ListOptions{}
	}
	return metav1.ListOptions{LabelSelector: "colour=" + colour}
}

// listInPages calls between after each page, and returns the resourceVersion of the first page.
func listInPages(t *testing.T, server *apiserver.Server, options metav1.ListOptions,
	between func()) (objects map[string]modelled, version int) {
	objects = map[string]modelled{}
	for {
		response := server.Do(apiserver.Request{Verb: apiserver.List, Resource: configMaps, ListOptions: options})
		require.NoError(t, response.Err)
		page := response.Object.(*corev1.ConfigMapList)
		for i := range page.Items {
			name, object := modelOf(&page.Items[i])
			require.NotContains(t, objects, name)
			objects[name] = object
		}
		if version == 0 {
			version, _ = strconv.Atoi(page.ResourceVersion)
		}
		if page.Continue == "" {
			return objects, version
		}
		options.Continue, options.ResourceVersion, options.ResourceVersionMatch = page.Continue, "", ""
		between()
	}
}

func TestStoreAndWatchesAgreeWithAModel(t *testing.T) {
	reached := map[string]bool{}
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { compareWithModel(t, rand.New(rand.NewPCG(seed, 0)), reached) })
	}
	require.Subset(t, slices.Collect(maps.Keys(reached)),
		[]string{"AlreadyExists", "NotFound", "Conflict", "ADDED", "MODIFIED", "DELETED", "terminating true"})
}

func compareWithModel(t *testing.T, random *rand.Rand, reached map[string]bool) {
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	server := apiserver.New()
	_, first := listInPages(t, server, metav1.ListOptions{}, nil)
	m := &model{first, []map[string]modelled{{}}}
	anyVersion := func() int { return first + random.IntN(len(m.states)) }

	write := func() {
		verb, name := apiserver.Verb(pick("create", "update", "patch", "delete")), pick("a", "b", "c", "d", "e")
		old, dryRun := m.now()[name], random.IntN(10) == 0
		wanted := modelled{colour: pick("red", "blue"), held: random.IntN(2) == 0,
			version: []int{0, old.version, anyVersion()}[random.IntN(3)]}
		response := server.Do(requestFor(verb, name, wanted, dryRun))
		reason := m.write(verb, name, wanted, dryRun)
		require.Equal(t, reason, apierrors.ReasonForError(response.Err), "%s %s from %+v to %+v: %v", verb, name, old,
			wanted, response.Err)
		require.Equal(t, reason == "", response.Err == nil, response.Err)
		reached[string(reason)], reached[fmt.Sprint("terminating ", old.terminating)] = true, true
	}
	var checks []func()
	for range 150 {
		write()
		now, version := listInPages(t, server, metav1.ListOptions{}, nil)
		require.Equal(t, m.version(), version)
		require.Equal(t, m.now(), now)
		if random.IntN(10) > 0 {
			continue
		}

		// A list at a version shows the state at that version, whatever is written between its pages.
		colour, from := pick("", "red", "blue"), anyVersion()
		options := selecting(colour)
		options.ResourceVersion, options.ResourceVersionMatch, options.Limit = strconv.Itoa(from), metav1.ResourceVersionMatchExact, random.Int64N(3)
		listed, _ := listInPages(t, server, options, write)
		require.Equal(t, m.at(from, colour), listed)

		// A watch from that version delivers every later change once and in order, whether it came before or after the
		// watch began.
		var events []modelEvent
		options.ResourceVersionMatch, options.Limit = "", 0
		stop, err := server.Subscribe(apiserver.Request{Resource: configMaps, ListOptions: options}, func(event watch.Event) {
			name, object := modelOf(event.Object)
			events, reached[string(event.Type)] = append(events, modelEvent{event.Type, name, object}), true
		})
		require.NoError(t, err)
		checks = append(checks, func() {
			stop()
			require.Equal(t, m.since(from, colour), events, "from %d, of colour %q", from, colour)
		})
	}
	for _, check := range checks {
		check()
	}
}
