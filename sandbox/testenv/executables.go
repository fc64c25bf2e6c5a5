package testenv

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/poolshift/poolshift/sandbox/plugins"
	"github.com/poolshift/poolshift/sandbox/rancher"
)

// linkExecutables creates the symlinks to the tools and the plugins, and the directories that Pulumi needs.
func (e *Environment) linkExecutables(context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	tools := e.Options.Tools
	links := map[string]string{
		"bin/sandbox":               self,
		"bin/pulumi":                tools.Pulumi,
		"bin/kubectl":               tools.ProgramPath("kubectl"),
		"bin/tofu":                  tools.ProgramPath("tofu"),
		"bin/" + kubectlPluginName:  e.Options.Plugin,
		"bin/" + plugins.AuthPlugin: self,
	}
	// Pulumi warns about plugins that it finds on PATH, so these are linked into its plugin directory.
	addPlugin := func(dir, name string) { links[filepath.Join("home", ".pulumi", "plugins", dir, name)] = self }
	addPlugin("resource-gcp-"+findSDKVersion(e.Options.Project, "gcp", "v8.2.0"), plugins.GooglePlugin)
	addPlugin("resource-random-"+findSDKVersion(e.Options.Project, "random", "v4.21.4"), plugins.RandomPlugin)
	file, err := e.readStackFile()
	if err != nil {
		return err
	}
	configuredVersion := cmp.Or(file.Config.Rancher.PluginVersion, rancher.PluginVersions[0])
	for _, version := range append([]string{configuredVersion}, rancher.PluginVersions...) {
		addPlugin("resource-rancher2-v"+strings.TrimPrefix(version, "v"), plugins.RancherPlugin)
	}
	if tools.LanguageHost == "" {
		// Pulumi accepts any version of a language host.
		addPlugin("language-go-v3.0.0", plugins.LanguageHost)
	}
	err = errors.Join(os.Mkdir(e.TempPath("state"), 0o700), os.Mkdir(e.TempPath("tmp"), 0o700))
	for name, target := range links {
		path := e.TempPath(name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.Symlink(target, path))
	}
	return err
}

// findSDKVersion returns the plugin version that the project will request: that of the plugin's SDK in
// projectDir/go.mod, or else defaultVersion.
func findSDKVersion(projectDir, plugin, defaultVersion string) string {
	goMod, _ := os.ReadFile(filepath.Join(projectDir, "go.mod"))
	if match := regexp.MustCompile(`pulumi-` + plugin + `/sdk/v\d+ (v\S+)`).FindSubmatch(goMod); match != nil {
		return string(match[1])
	}
	return defaultVersion
}
