package hooks

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
)

func TestTheLinkedDependenciesPassTheSelfCheck(t *testing.T) {
	disableProtoTextRandomness()
	assert.NoError(t, linkedDependencies().check())
}

func TestTheSelfCheckNamesADependencyThatHasChanged(t *testing.T) {
	disableProtoTextRandomness()
	reworded := func(old, new string) func(*dependencies) {
		return func(d *dependencies) {
			d.traceback = func(all bool) string { return strings.ReplaceAll(traceback(all), old, new) }
		}
	}
	for name, test := range map[string]struct {
		change func(*dependencies)
		want   string
	}{
		"labels have no address": {
			func(d *dependencies) { d.labelsID = func() uintptr { return 0 } }, `Go \(.*profile labels`,
		},
		"labels are interned": {
			func(d *dependencies) { d.labelsID = func() uintptr { return 1 } }, `Go \(.*profile labels`,
		},
		"labels are copied for each goroutine": {
			func(d *dependencies) { d.labelsID = func() uintptr { return LabelsID() + uintptr(GoroutineID()) } },
			`Go \(.*profile labels`,
		},
		"the goroutine ID has moved": {
			func(d *dependencies) { d.goroutineID = func() int64 { return 0 } }, "petermattis/goid",
		},
		"bubbles are reworded":        {reworded("synctest bubble", "synctest group"), `Go \(.*synctest bubble`},
		"durable waits are reworded":  {reworded("(durable)", "(synctest)"), `Go \(.*waits for`},
		"mutex waits are reworded":    {reworded("Mutex", "semacquire"), `Go \(.*waits for`},
		"creators are reworded":       {reworded("created by", "started by"), `Go \(.*what started it`},
		"the panic frame is reworded": {reworded("\npanic(", "\nruntime.gopanic("), `Go \(.*frames of a panic`},
		"offsets are reworded":        {reworded(" +0x", " pc=0x"), `Go \(.*frames of a panic`},
		"jitter has another source": {
			func(d *dependencies) { d.jitter = func(d time.Duration, _ float64) time.Duration { return d } },
			"k8s.io/apimachinery",
		},
		"protobuf's text still varies": {
			func(d *dependencies) { d.protoText = func(*durationpb.Duration) string { return "seconds:1  nanos:2" } },
			"google.golang.org/protobuf",
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := linkedDependencies()
			d.longestWait = 10 * time.Millisecond
			test.change(&d)
			err := d.check()
			require.Error(t, err)
			assert.Regexp(t, "csisim does not support this version of .*"+test.want, err.Error())
		})
	}
}

func TestARenamedUUIDSourceIsNoticed(t *testing.T) {
	defer func(source io.Reader) { uuidRand = source }(uuidRand)
	uuidRand = nil
	assert.ErrorContains(t, checkControllerDependencies(nil), "github.com/google/uuid")
}

func TestElidedFramesDoNotShiftTheOthers(t *testing.T) {
	const stack = "goroutine 7 [running]:\nmain.handler()\n\t/a.go:1 +0x1\npanic({0x1, 0x2})\n\t/panic.go:2 +0x2\n" +
		"main.(*T).inner(0xc000)\n\t/a.go:3 +0x3\n...12 frames elided...\nmain.outer(...)\n\t/a.go:4\n" +
		"created by main.main in goroutine 1\n\t/a.go:5 +0x5\n"
	assert.Equal(t, []Frame{{"main.(*T).inner", "/a.go:3"}, {"main.outer", "/a.go:4"}}, parsePanicFrames(stack))
}
