//go:build unix

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// This file has what takes too long to run, and is only checked to exist.

func checkMake(makefile string, words []string) error {
	for _, word := range words {
		if name, _, ok := strings.Cut(word, "="); ok && !strings.Contains(makefile, "$("+name+")") {
			return fmt.Errorf("the Makefile has no variable %s", name)
		} else if !ok && !strings.Contains(makefile, "\n"+word+":") {
			return fmt.Errorf("the Makefile has no target %s", word)
		}
	}
	return nil
}

var (
	goTestValues   = strings.Fields("run bench fuzz tags benchtime fuzztime fuzzminimizetime count cpu timeout cpuprofile memprofile modfile o")
	goTestSwitches = strings.Fields("v short race benchmem")
	testFunction   = regexp.MustCompile(`(?m)^func (\w+)\(`)
)

func checkGoTest(words []string) error {
	var source string
	flags := map[string]string{}
	for i := 0; i < len(words); i++ {
		if name, ok := strings.CutPrefix(words[i], "-"); ok {
			name, value, _ := strings.Cut(name, "=")
			if value == "" && slices.Contains(goTestValues, name) && i+1 < len(words) {
				i++
				value = words[i]
			}
			flags[name] = value
		} else if strings.HasPrefix(words[i], "./") {
			texts, err := goFiles(words[i])
			if err != nil || len(texts) == 0 {
				return errors.Join(fmt.Errorf("%s has no Go files", words[i]), err)
			}
			source += strings.Join(texts, "")
		}
	}
	for name, value := range flags {
		kind := map[string]string{"run": "Test", "bench": "Benchmark", "fuzz": "Fuzz"}[name]
		switch {
		case kind != "" && value != "" && value != "^$":
			top, _, _ := strings.Cut(value, "/")
			for pattern := range strings.SplitSeq(top, "|") {
				if !slices.ContainsFunc(testFunction.FindAllStringSubmatch(source, -1), func(found []string) bool {
					matches, _ := regexp.MatchString(strings.Trim(pattern, "()"), found[1])
					return matches && strings.HasPrefix(found[1], kind)
				}) {
					return fmt.Errorf("no %s function matches %s", kind, pattern)
				}
			}
		case name == "tags" && !regexp.MustCompile(`//go:build .*\b`+regexp.QuoteMeta(value)).MatchString(source):
			return fmt.Errorf("no file has the tag %s", value)
		case !slices.Contains(goTestValues, name) && !slices.Contains(goTestSwitches, name) && !regexp.MustCompile(`flag\.\w+\("`+regexp.QuoteMeta(name)+`"`).MatchString(source):
			return fmt.Errorf("the tests have no flag -%s", name)
		}
	}
	return nil
}

var (
	goPreamble = regexp.MustCompile(`(?s)^package \w+\s+import \(.*?\)`)
	allGoCode  = sync.OnceValues(func() (string, error) {
		texts, err := goFiles("./...")
		return oneLine(strings.Join(texts, "")), err
	})
)

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// checkGoBlock wants each paragraph to be quoted from code that the tests compile.
func checkGoBlock(text string) error {
	code, err := allGoCode()
	for part := range strings.SplitSeq(goPreamble.ReplaceAllString(text, ""), "\n\n") {
		if !strings.Contains(code, oneLine(part)) {
			return fmt.Errorf("no Go file has this code, so add it to docs_code_test.go:\n%s", part)
		}
	}
	return err
}

// goFiles gives the text of the Go files in a folder of the checkout, and with "/..." in those below.
func goFiles(pattern string) (texts []string, err error) {
	folder, below := strings.CutSuffix(pattern, "/...")
	folder = filepath.Join(checkout, folder)
	err = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return nil
		case entry.IsDir() && path != folder && (!below || entry.Name()[0] == '.'):
			return filepath.SkipDir
		case filepath.Ext(path) != ".go":
			return nil
		}
		data, err := os.ReadFile(path)
		texts = append(texts, string(data))
		return err
	})
	return texts, err
}
