package testenv

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/poolshift/poolshift/sandbox/toolchain"
)

// buildDir holds a project's build outputs. It is never copied, and is the only part of a project copy that is cached.
const buildDir = "bin"

var (
	// pulumiFilePattern matches a project file or a stack file. Its group is empty for a project file.
	pulumiFilePattern = regexp.MustCompile(`^Pulumi(\..+)?\.ya?ml$`)
	excludedDirs      = []string{buildDir, "node_modules"}
)

// FindProject returns the nearest directory, from dir upward, that contains file.
func FindProject(dir, file string) (string, bool) {
	for {
		if _, err := os.Stat(filepath.Join(dir, file)); err == nil {
			return dir, true
		}
		if dir == filepath.Dir(dir) {
			return "", false
		}
		dir = filepath.Dir(dir)
	}
}

// copyProject sets Dir, and copies Options.Project to it.
func (e *Environment) copyProject(ctx context.Context) error {
	sourceDir, prebuilt := e.Options.Project, e.Options.Binary != ""
	e.Dir = e.TempPath("project")
	if !prebuilt {
		// Commands have no network access, so the modules that the language host resolves must be downloaded now.
		if _, err := toolchain.ResolveRequiredModules(ctx, sourceDir); err != nil {
			return fmt.Errorf("downloading the Go modules of %s: %w", sourceDir, err)
		}
		if err := e.acquireCachedProjectDir(); err != nil {
			return err
		}
	}
	err := filepath.WalkDir(sourceDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		relativePath, _ := filepath.Rel(sourceDir, path)
		switch {
		case relativePath != "." && isExcluded(relativePath, entry, prebuilt):
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(e.Dir, relativePath), 0o750)
		case !entry.Type().IsRegular():
			return nil
		}
		return e.copyFile(path, relativePath, entry)
	})
	if err != nil {
		return err
	}
	if e.Options.StackFile != "" {
		return e.WriteStackFile(e.Options.StackFile)
	}
	if _, err := os.Stat(e.stackFilePath()); err != nil {
		return fmt.Errorf("project %s has no stack file %s; create it, or select another stack",
			sourceDir, filepath.Base(e.stackFilePath()))
	}
	return nil
}

// isExcluded reports whether entry is omitted from the project copy. A prebuilt program needs only the Pulumi files.
func isExcluded(relativePath string, entry fs.DirEntry, prebuilt bool) bool {
	if entry.IsDir() {
		return prebuilt || strings.HasPrefix(entry.Name(), ".") || slices.Contains(excludedDirs, relativePath)
	}
	return prebuilt && !pulumiFilePattern.MatchString(relativePath)
}

// copyFile copies the file at path to relativePath in Dir. It sanitizes project files and stack files.
func (e *Environment) copyFile(path, relativePath string, entry fs.DirEntry) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if match := pulumiFilePattern.FindStringSubmatch(relativePath); match != nil && match[1] == "" {
		content, err = sanitizeProjectFile(content, e.Options.Binary)
	} else if match != nil {
		content, err = sanitizeStackFile(content, "")
	}
	info, infoErr := entry.Info()
	if err := errors.Join(err, infoErr); err != nil {
		return fmt.Errorf("copying %s: %w", relativePath, err)
	}
	return os.WriteFile(filepath.Join(e.Dir, relativePath), content, info.Mode().Perm()|0o600)
}

// acquireCachedProjectDir locks the first free project-N directory in the cache, and sets Dir to it. Its buildDir holds
// the program from an earlier run, so `go build` does not have to link it again.
func (e *Environment) acquireCachedProjectDir() error {
	for index := 0; ; index++ {
		dir := filepath.Join(e.Options.Tools.CacheDir, fmt.Sprintf("project-%d", index))
		lock := flock.New(dir + ".lock")
		if locked, err := lock.TryLock(); err != nil {
			return err
		} else if !locked {
			continue
		}
		e.Dir = dir
		e.releaseProjectDir = func() { _ = errors.Join(cleanProjectDir(dir), lock.Unlock()) }
		return cleanProjectDir(dir)
	}
}

// cleanProjectDir deletes everything in dir except buildDir.
func cleanProjectDir(dir string) (err error) {
	entries, _ := os.ReadDir(dir) // dir does not exist at its first use.
	for _, entry := range entries {
		if entry.Name() != buildDir {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}
