package toolchain

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/mod/modfile"
)

// The functions in this file run the same go commands as Pulumi's Go language host.

// BuildPackage builds package pkg of the module that contains dir, and writes the executable to binary.
func BuildPackage(ctx context.Context, dir, pkg, binary string) error {
	_, err := runGo(ctx, dir, "build", "-buildvcs=false", "-trimpath", "-ldflags", "-w -s", "-o", binary, pkg)
	return err
}

// ResolveRequiredModules returns the directories of the modules that the module containing dir requires, and
// downloads any that are missing. The language host does this before every run, even for modules that the program
// does not import.
func ResolveRequiredModules(ctx context.Context, dir string) ([]string, error) {
	goModPath, err := runGo(ctx, dir, "list", "-m", "-f", "{{.GoMod}}")
	if goModPath = strings.TrimSpace(goModPath); err != nil || goModPath == "" {
		return nil, nil //nolint:nilerr // A project with a prebuilt binary needs no module.
	}
	content, err := os.ReadFile(goModPath)
	if err != nil {
		return nil, err
	}
	file, err := modfile.Parse(goModPath, content, nil)
	if err != nil {
		return nil, err
	}
	var missing, dirs []string
	for _, required := range file.Require {
		missing = append(missing, required.Mod.Path)
	}
	for _, command := range [][]string{{"list", "-m", "-json"}, {"mod", "download", "-json"}} {
		if len(missing) == 0 {
			break
		}
		output, err := runGo(ctx, dir, append(command, missing...)...)
		if err != nil {
			return nil, err
		}
		missing = nil
		for decoder := json.NewDecoder(strings.NewReader(output)); decoder.More(); {
			var module struct{ Path, Dir string }
			if err := decoder.Decode(&module); err != nil {
				return nil, err
			}
			if module.Dir == "" {
				missing = append(missing, module.Path)
			} else {
				dirs = append(dirs, module.Dir)
			}
		}
	}
	return dirs, nil
}

func runGo(ctx context.Context, dir string, args ...string) (string, error) {
	var stderr strings.Builder
	command := exec.CommandContext(ctx, "go", args...)
	command.Dir, command.Stderr = dir, &stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, &stderr)
	}
	return string(output), nil
}
