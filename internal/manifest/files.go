package manifest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/output"
)

// Files lists the files that some paths stand for. A folder stands for its .yaml, .yml and .json files and
// those of its subfolders, in name order. Hidden subfolders and csisim's own outputs are left out.
func Files(paths ...string) ([]string, error) {
	var files []string
	for _, path := range paths {
		if !isFolder(path) {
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

// filesIn follows links, but enters no folder twice, so a loop of links ends.
func filesIn(folder string, entered map[string]bool) ([]string, error) {
	absolute, err := filepath.Abs(folder)
	if err != nil {
		return nil, err
	}
	resolved, err := filepath.EvalSymlinks(absolute)
	if err != nil || entered[resolved] {
		return nil, err
	}
	entered[resolved] = true
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		switch subfolder := isFolder(path); {
		case subfolder && !strings.HasPrefix(entry.Name(), "."):
			found, err := filesIn(path, entered)
			if err != nil {
				return nil, err
			}
			files = append(files, found...)
		case !subfolder && hasManifestExtension(path) && !isOutput(path):
			files = append(files, path)
		}
	}
	return files, nil
}

func hasManifestExtension(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// isOutput recognises what an earlier command wrote into the folder. Opening a pipe would use it up.
func isOutput(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && (output.Trace.Unedited(path) || output.Kubeconfig.Unedited(path))
}
