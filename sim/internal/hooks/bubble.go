package hooks

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
)

// ErrDeadlock says that a bubble ended with only durably blocked goroutines left. They stay until the program ends.
var ErrDeadlock = errors.New("all goroutines in the bubble are blocked")

// StartBubble runs body in a new synctest bubble. When the bubble ends, the channel receives nil, ErrDeadlock, or an
// error for any other panic of synctest's. Body may end by runtime.Goexit.
func StartBubble(body func()) <-chan error {
	ended := make(chan error, 1)
	go func() {
		defer func() {
			switch value := recover(); {
			case value == nil:
				ended <- nil
			case strings.HasPrefix(fmt.Sprint(value), "deadlock"):
				ended <- ErrDeadlock
			default:
				ended <- fmt.Errorf("synctest.Test panicked: %v", value)
			}
		}()
		// The T is empty because the bubble must also work outside go test.
		synctest.Test(&testing.T{}, func(*testing.T) {
			// A T's own goroutine must not call Goexit, so body gets another.
			finished := make(chan struct{})
			go func() {
				defer close(finished)
				body()
			}()
			<-finished
		})
	}()
	return ended
}
