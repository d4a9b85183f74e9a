package manifest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/output"
)

// Files lists the files that the paths name. A directory stands for the .yaml, .yml and .json files in it and in
// its subdirectories, in name order. Hidden subdirectories and csisim's own output files are left out.
func Files(paths ...string) ([]string, error) {
	var files []string
	for _, path := range paths {
		if !isDirectory(path) {
			files = append(files, path)
			continue
		}
		found, err := filesIn(path, map[string]bool{})
		if err != nil {
			return nil, err
		}
		files = append(files, found...)
	}
	return files, nil
}

// filesIn follows symbolic links. It enters no directory twice, so that a loop of links ends.
func filesIn(directory string, entered map[string]bool) ([]string, error) {
	absolute, err := filepath.Abs(directory)
	if err != nil {
		return nil, err
	}
	resolved, err := filepath.EvalSymlinks(absolute)
	if err != nil || entered[resolved] {
		return nil, err
	}
	entered[resolved] = true
	entries, err := os.ReadDir(directory)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		path := filepath.Join(directory, entry.Name())
		switch subdirectory := isDirectory(path); {
		case subdirectory && !strings.HasPrefix(entry.Name(), "."):
			found, err := filesIn(path, entered)
			if err != nil {
				return nil, err
			}
			files = append(files, found...)
		case !subdirectory && hasManifestExtension(path) && !isOwnOutput(path):
			files = append(files, path)
		}
	}
	return files, nil
}

func hasManifestExtension(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// isOwnOutput reports whether an earlier csisim command wrote the file. It looks only into regular files, because
// reading a pipe would consume its contents.
func isOwnOutput(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && (output.Trace.Unedited(path) || output.Kubeconfig.Unedited(path))
}
