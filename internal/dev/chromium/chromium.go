// Package chromium drives a headless Chromium for tests, with the DevTools protocol over a pair of pipes.
package chromium

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const patience = 2 * time.Minute

// Tab is the one page of a browser.
type Tab struct {
	t                testing.TB
	requests, events *os.File
	reader           *bufio.Reader
	session          string
	calls            int
}

type params map[string]any

// Start starts the browser that $CHROMIUM names, or chromium, and ends it with the test. An
// exception in a page, a breach of its policy or a request for anything but a file fails the test.
func Start(t testing.TB) *Tab {
	t.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	require.NoError(t, err, "install chromium, or set CHROMIUM to a browser that is built on it")
	profile, err := os.MkdirTemp("", "csisim-chromium-")
	require.NoError(t, err)
	command := exec.Command(program, "--headless", "--remote-debugging-pipe", "--user-data-dir="+profile, "--disable-gpu", "--disable-quic",
		"--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync", "--hide-scrollbars")
	if os.Geteuid() == 0 {
		// It does not start as root otherwise.
		command.Args = append(command.Args, "--no-sandbox")
	}
	in, requests, err := os.Pipe()
	require.NoError(t, err)
	events, out, err := os.Pipe()
	require.NoError(t, err)
	command.ExtraFiles = []*os.File{in, out}
	require.NoError(t, command.Start())
	_, _ = in.Close(), out.Close()
	t.Cleanup(func() {
		// The browser quits when its pipe closes.
		_, _ = requests.Close(), events.Close()
		defer time.AfterFunc(10*time.Second, func() { _ = command.Process.Kill() }).Stop()
		_, _ = command.Wait(), os.RemoveAll(profile)
	})

	tab := &Tab{t: t, requests: requests, events: events, reader: bufio.NewReader(events)}
	target := call[struct{ TargetID string }](tab, "Target.createTarget", params{"url": "about:blank"})
	tab.session = call[struct{ SessionID string }](tab, "Target.attachToTarget", params{"targetId": target.TargetID, "flatten": true}).SessionID
	for _, domain := range []string{"Page", "Runtime", "Log", "Network"} {
		call[struct{}](tab, domain+".enable", params{})
	}
	tab.Screen(1440, 900, "light")
	return tab
}

func call[Result any](tab *Tab, method string, arguments params) (result Result) {
	tab.t.Helper()
	tab.calls++
	request := params{"id": tab.calls, "method": method, "params": arguments}
	if tab.session != "" {
		request["sessionId"] = tab.session
	}
	text, err := json.Marshal(request)
	require.NoError(tab.t, err)
	_, err = tab.requests.Write(append(text, 0))
	require.NoError(tab.t, err)
	require.NoError(tab.t, tab.events.SetReadDeadline(time.Now().Add(patience)))
	for {
		text, err := tab.reader.ReadBytes(0)
		require.NoError(tab.t, err, "waiting for the browser to answer %s", method)
		var message struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
			Params        struct{ Request struct{ URL string } }
		}
		require.NoError(tab.t, json.Unmarshal(text[:len(text)-1], &message))
		switch {
		case message.ID == tab.calls:
			require.Empty(tab.t, string(message.Error), method)
			require.NoError(tab.t, json.Unmarshal(message.Result, &result))
			return result
		case message.Method == "Runtime.exceptionThrown", message.Method == "Log.entryAdded",
			message.Method == "Network.requestWillBeSent" && !strings.HasPrefix(message.Params.Request.URL, "file:"):
			tab.t.Errorf("the browser reports %s", text)
		}
	}
}

// Screen sets the size of the window, and whether the user prefers "light" or "dark".
func (tab *Tab) Screen(width, height int, scheme string) {
	tab.t.Helper()
	call[struct{}](tab, "Emulation.setDeviceMetricsOverride", params{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
	call[struct{}](tab, "Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": scheme}}})
}

// Open loads a timeline afresh, and waits until it is drawn.
func (tab *Tab) Open(file, fragment string) {
	tab.t.Helper()
	path, err := filepath.Abs(file)
	require.NoError(tab.t, err)
	call[struct{}](tab, "Page.navigate", params{"url": "about:blank"})
	call[struct{}](tab, "Page.navigate", params{"url": (&url.URL{Scheme: "file", Path: path}).String() + "#" + fragment})
	tab.Wait("document.body?.dataset.ready === 'true'")
}

// Wait waits until an expression is true.
func (tab *Tab) Wait(condition string) {
	tab.t.Helper()
	for deadline := time.Now().Add(patience); !Eval[bool](tab, condition); time.Sleep(10 * time.Millisecond) {
		require.False(tab.t, tab.t.Failed() || time.Now().After(deadline), "gave up waiting for %s", condition)
	}
}

// Eval gives the value of a JavaScript expression, or of the promise that it makes.
func Eval[Value any](tab *Tab, expression string) Value {
	tab.t.Helper()
	reply := call[struct {
		Result           struct{ Value Value }
		ExceptionDetails json.RawMessage
	}](tab, "Runtime.evaluate", params{"expression": expression, "returnByValue": true, "awaitPromise": true})
	require.Empty(tab.t, string(reply.ExceptionDetails), expression)
	return reply.Result.Value
}

// Texts gives the text of each element that a CSS selector matches.
func (tab *Tab) Texts(selector string) []string {
	tab.t.Helper()
	return Eval[[]string](tab, fmt.Sprintf("[...document.querySelectorAll(%q)].map(node => node.textContent)", selector))
}

// Text gives all the Texts, a line each.
func (tab *Tab) Text(selector string) string {
	tab.t.Helper()
	return strings.Join(tab.Texts(selector), "\n")
}

// Press presses keys, named as in KeyboardEvent.key.
func (tab *Tab) Press(keys ...string) {
	tab.t.Helper()
	for _, key := range keys {
		call[struct{}](tab, "Input.dispatchKeyEvent", params{"type": "keyDown", "key": key})
		call[struct{}](tab, "Input.dispatchKeyEvent", params{"type": "keyUp", "key": key})
	}
}

// Screenshot gives what is in the window as a PNG.
func (tab *Tab) Screenshot() []byte {
	tab.t.Helper()
	return call[struct{ Data []byte }](tab, "Page.captureScreenshot", params{}).Data
}
