package api

import (
	"net/url"
	"strings"

	"github.com/shaper/shaper/queue"
)

// ScopePath returns the escaped URL path of a tenant or a whole downstream.
func ScopePath(scope queue.Scope) string {
	path := "/v1/downstreams/" + EscapeName(scope.Downstream)
	if scope.Tenant != "" {
		path += "/tenants/" + EscapeName(scope.Tenant)
	}
	return path
}

// JobPath returns the escaped URL path of a job.
func JobPath(ref queue.Ref) string {
	return ScopePath(queue.Scope{Downstream: ref.Downstream, Tenant: ref.Tenant}) + "/jobs/" + EscapeName(ref.ID)
}

// EscapeName escapes name as one segment of a path, also where it would be read as a step through the path.
func EscapeName(name string) string {
	if name == "." || name == ".." {
		return strings.Repeat("%2E", len(name))
	}
	return url.PathEscape(name)
}
