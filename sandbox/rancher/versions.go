package rancher

import "golang.org/x/mod/semver"

// NewestVersion is the version of a new Server.
const NewestVersion = "2.15.0"

// PluginVersions are the releases of Pulumi's rancher2 plugin that differ in their requests to Rancher, and the newest
// release.
var PluginVersions = []string{"9.2.0", "10.0.0", "11.0.0", "11.1.0", "12.1.1"}

// PluginSeparator separates the API token from the calling plugin's version in the Authorization header. Only one
// release of the provider is available, so every plugin version runs that release, and the server responds as it would
// to the version in the header.
const PluginSeparator = "+plugin-"

// findIncompatibility returns the error message with which pluginVersion fails against serverVersion, at about the time
// when it requests collection. It returns "" if the request succeeds.
func findIncompatibility(pluginVersion, serverVersion, collection string) string {
	isAffected := func(fixedInPlugin, changedInServer string) bool {
		return pluginVersion != "" &&
			semver.Compare("v"+pluginVersion, fixedInPlugin) < 0 &&
			semver.Compare(serverVersion, changedInServer) >= 0
	}
	switch {
	case collection == "settings" && isAffected("v10.0.0", "v2.12.0"):
		return "Listing RKE K8s System Images: Unknown schema type [rkeK8sSystemImage]"
	case collection == "kontainerdrivers" && isAffected("v11.1.0", "v2.13.0"):
		return "kontainerdrivers.management.cattle.io googlekubernetesengine not found"
	}
	return ""
}
