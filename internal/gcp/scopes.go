package gcp

import (
	"cmp"
	"slices"
	"strings"
)

// scopeAliases are the short names, accepted by gcloud and the provider, that differ from the last segment of the URL.
var scopeAliases = map[string]string{
	"storage-ro": "devstorage.read_only", "storage-rw": "devstorage.read_write", "storage-full": "devstorage.full_control",
	"compute-ro": "compute.readonly", "compute-rw": "compute", "logging-write": "logging.write",
	"monitoring-read": "monitoring.read", "monitoring-write": "monitoring.write", "service-control": "servicecontrol",
	"service-management": "service.management.readonly", "trace": "trace.append", "sql-admin": "sqlservice.admin",
	"userinfo-email": "userinfo.email",
}

// ExpandScopes expands short names in scopes to URLs, and returns the URLs sorted and without duplicates.
func ExpandScopes(scopes []string) []string {
	urls := make([]string, len(scopes))
	for i, scope := range scopes {
		if urls[i] = scope; !strings.Contains(scope, "://") {
			urls[i] = "https://www.googleapis.com/auth/" + cmp.Or(scopeAliases[scope], scope)
		}
	}
	slices.Sort(urls)
	return slices.Compact(urls)
}
