package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/csisim/csisim/internal/repl"
)

const (
	keyInterrupt = 3
	// keyCancel stands in for Ctrl-C, which the line editor would take for the end of input.
	keyCancel = 7
)

func playAtTerminal(session *repl.Session, keys *os.File, out, errs io.Writer) error {
	// Ctrl-C must not end the program between two commands either.
	ignored := make(chan os.Signal, 1)
	signal.Notify(ignored, os.Interrupt)
	defer signal.Stop(ignored)

	// As in a shell, the prompt goes to standard error, so that the story can be sent to a file.
	editor := &lineEditor{keys: keys, Writer: errs, complete: session.Complete}
	editor.reset()
	_, _ = fmt.Fprintln(errs, `"help" lists the commands. Tab completes, and Ctrl-D leaves.`)
	for warned := false; ; {
		line, err := editor.readLine()
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if err != nil || quits(line) {
			if warned || !session.Unsaved() {
				return nil
			}
			warned = true
			_, _ = fmt.Fprintln(errs, `This session is not saved. "save FILE" keeps it; quit or Ctrl-D once more leaves without.`)
			continue
		}
		warned = false
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
		story, result := session.Do(ctx, line)
		interrupted := ctx.Err() != nil
		stop()
		if _, err := io.WriteString(out, story); err != nil {
			return err
		}
		if interrupted && result.Undecided != nil {
			_, _ = fmt.Fprintf(errs, "\n%v\n", result.Undecided)
		} else if err := verdict(result); err != nil {
			_, _ = fmt.Fprintln(errs, err)
		}
	}
}

// lineEditor reads lines with history and completion. The terminal is raw only while it does.
type lineEditor struct {
	io.Writer
	keys     *os.File
	complete func(line string) []string
	terminal *term.Terminal
}

func (e *lineEditor) Read(keys []byte) (int, error) {
	n, err := e.keys.Read(keys)
	for i, key := range keys[:n] {
		if key == keyInterrupt {
			keys[i] = keyCancel
		}
	}
	return n, err
}

// reset is needed after Ctrl-D, which a Terminal would report for ever.
func (e *lineEditor) reset() {
	fresh := term.NewTerminal(e, "csisim> ")
	fresh.AutoCompleteCallback = e.handle
	if e.terminal != nil {
		fresh.History = e.terminal.History
	}
	e.terminal = fresh
}

func (e *lineEditor) readLine() (string, error) {
	fd := int(e.keys.Fd())
	cooked, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(fd, cooked) }()
	if width, height, err := term.GetSize(fd); err == nil && width > 0 {
		_ = e.terminal.SetSize(width, height)
	}
	line, err := e.terminal.ReadLine()
	if errors.Is(err, term.ErrPasteIndicator) {
		return line, nil
	} else if err != nil {
		_, _ = io.WriteString(e, "\r\n")
		e.reset()
	}
	return line, err
}

func (e *lineEditor) handle(line string, at int, key rune) (string, int, bool) {
	switch key {
	case keyCancel:
		if line == "" {
			_, _ = fmt.Fprintln(e.terminal, "Ctrl-D or quit leaves.")
		}
		return "", 0, true
	case '\t':
		start, choices := strings.LastIndexByte(line[:at], ' ')+1, e.complete(line[:at])
		if len(choices) == 0 {
			return line, at, true
		}
		word := commonStart(choices)
		if len(choices) == 1 && !strings.HasSuffix(word, "/") && (word == line[start:at] || len(e.complete(line[:start]+word+"/")) == 0) {
			word += " "
		} else if word == line[start:at] {
			_, _ = fmt.Fprintln(e.terminal, strings.Join(choices, "  "))
		}
		return line[:start] + word + line[at:], start + len(word), true
	}
	return "", 0, false
}

func commonStart(words []string) string {
	start := words[0]
	for _, word := range words {
		for !strings.HasPrefix(word, start) || !utf8.ValidString(start) {
			start = start[:len(start)-1]
		}
	}
	return start
}
