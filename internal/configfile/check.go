package configfile

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/shaper/shaper/internal/rules"
	"github.com/shaper/shaper/internal/secret"
	"github.com/shaper/shaper/queue"
)

// check adds to [queue.Config.Validate] what only the HTTP side or the file
// itself can tell. It fails with a [queue.InvalidError].
func (d *decoder) check(config queue.Config) error {
	for _, name := range slices.Sorted(maps.Keys(config.Downstreams)) {
		if err := checkDownstream(config.Downstreams[name]); err != nil {
			return under(err, "downstreams", name)
		}
	}
	return cmp.Or(config.Validate(), d.checkInheritance(config))
}

func checkDownstream(d queue.Downstream) error {
	_, inRules := rules.Compile(d.Responses)
	err := cmp.Or(
		checkEndpoint(d.URL, d.Headers),
		inRules,
		under(checkCallback(d.Callback), "callback"),
		under(checkEndpoint(d.TenantDefaults.URL, d.TenantDefaults.Headers), "tenant_defaults"),
	)
	for _, name := range slices.Sorted(maps.Keys(d.Tenants)) {
		err = cmp.Or(err, under(checkEndpoint(d.Tenants[name].URL, d.Tenants[name].Headers), "tenants", name))
	}
	return err
}

// perCall are the header fields whose value differs from call to call.
var perCall = []string{"Connection", "Content-Length", "Idempotency-Key", "Transfer-Encoding", "Upgrade"}

func checkEndpoint(url string, header queue.Header) error {
	if _, err := secret.Names(url); err != nil {
		return invalid(err.Error(), "url")
	}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		switch _, err := secret.Names(header[name]); {
		case err != nil:
			return invalid(err.Error(), "headers", name)
		case slices.Contains(perCall, http.CanonicalHeaderKey(name)):
			return invalid("is set by shaper for each call", "headers", name)
		}
	}
	return nil
}

func checkCallback(callback queue.Callback) error {
	if callback.Secret != "" && !secret.IsReference(callback.Secret) {
		return invalid("must be a reference such as ${secret:NAME}, which keeps the key out of Redis", "secret")
	}
	return checkEndpoint(callback.URL, nil)
}

// checkInheritance refuses a tenant's `reserved: 0` or `limits: []` where
// tenant_defaults has a value, which the tenant would inherit all the same.
func (d *decoder) checkInheritance(config queue.Config) error {
	_, downstreams := d.find([]string{"downstreams"})
	for _, downstream := range d.children(downstreams) {
		settings := config.Downstreams[downstream.key.Value]
		tenants, ok := d.child(target(downstream.value), "tenants")
		if !ok {
			continue
		}
		for _, tenant := range d.children(target(tenants.value)) {
			own, base := settings.Tenants[tenant.key.Value], settings.TenantDefaults
			for _, e := range d.children(target(tenant.value)) {
				if key := e.key.Value; key == "reserved" && own.Reserved == 0 && base.Reserved > 0 ||
					key == "limits" && len(own.Limits) == 0 && len(base.Limits) > 0 {
					return invalid("cannot switch off what tenant_defaults sets; set it on the other tenants instead",
						"downstreams", downstream.key.Value, "tenants", tenant.key.Value, key)
				}
			}
		}
	}
	return nil
}

func invalid(problem string, path ...string) error {
	return &queue.InvalidError{Path: path, Problem: problem}
}

func under(err error, path ...string) error {
	if fault, ok := errors.AsType[*queue.InvalidError](err); ok {
		fault.Path = append(path, fault.Path...)
	}
	return err
}
