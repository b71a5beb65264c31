package redisconn

import (
	"errors"
	"net"
	"net/url"
	"regexp"
	"strings"
)

type topology string

const (
	standalone topology = ""
	sentinel   topology = "sentinel"
	cluster    topology = "cluster"
)

// A target is a parsed URL.
type target struct {
	// scheme is redis, rediss or unix.
	scheme   string
	topology topology
	user     *url.Userinfo
	hosts    []string
	path     string
	query    url.Values
}

// urlParts cuts the hosts out of a URL, as net/url takes no list of them.
var urlParts = regexp.MustCompile(`^(rediss?|unix)(?:\+(sentinel|cluster))?://([^/?#]*@)?([^/?#]*)(.*)$`)

// These errors quote nothing, since any part of a malformed URL may be a password.
var (
	errScheme = errors.New("the Redis URL must start with redis://, rediss://, unix://, redis+sentinel:// or redis+cluster://")
	errSyntax = errors.New("the Redis URL is malformed; percent-encode any of @ / ? # % & in a password")
)

func parse(raw string) (target, error) {
	parts := urlParts.FindStringSubmatch(strings.TrimSpace(raw))
	if parts == nil {
		return target{}, errScheme
	}
	scheme, user, hosts, rest := parts[1], parts[3], parts[4], parts[5]
	u, err := url.Parse(scheme + "://" + user + "host" + rest)
	if err != nil || u.Fragment != "" || hosts != "" && strings.Contains(rest, "@") {
		return target{}, errSyntax
	}
	t := target{scheme: scheme, topology: topology(parts[2]), user: u.User, path: u.Path}
	if t.query, err = url.ParseQuery(u.RawQuery); err != nil {
		return target{}, errSyntax
	}
	if scheme == "unix" {
		if hosts != "" || t.topology != standalone {
			return target{}, errors.New("the URL of a socket has an absolute path, as in unix:///run/redis.sock")
		}
		return t, nil
	}
	for host := range strings.SplitSeq(hosts, ",") {
		addr, err := t.address(host)
		if err != nil {
			return target{}, err
		}
		t.hosts = append(t.hosts, addr)
	}
	if len(t.hosts) > 1 && t.topology == standalone {
		return target{}, errors.New("a Redis URL with several hosts must start with redis+sentinel:// or redis+cluster://")
	}
	return t, nil
}

// address gives host its default port.
func (t target) address(host string) (string, error) {
	u, err := url.Parse("redis://" + host)
	switch {
	case err != nil:
		return "", errSyntax
	case u.Hostname() == "":
		return "", errors.New("the Redis URL lacks a host")
	case u.Port() != "":
		return host, nil
	case t.topology == sentinel:
		return net.JoinHostPort(u.Hostname(), "26379"), nil
	}
	return net.JoinHostPort(u.Hostname(), "6379"), nil
}

// String leaves out the user and the query, where passwords stand.
func (t target) String() string {
	scheme := t.scheme
	if t.topology != standalone {
		scheme += "+" + string(t.topology)
	}
	return scheme + "://" + strings.Join(t.hosts, ",") + t.path
}

// native returns t as the URL that go-redis parses.
func (t target) native() string {
	u := url.URL{Scheme: t.scheme, User: t.user, Path: t.path}
	if len(t.hosts) > 0 {
		u.Host = t.hosts[0]
		t.query["addr"] = t.hosts[1:]
	}
	u.RawQuery = t.query.Encode()
	return u.String()
}

// take removes an option that go-redis does not know, and returns its value.
func (t target) take(option string) string {
	defer t.query.Del(option)
	return t.query.Get(option)
}

// Redact returns rawURL in a form that is safe to show.
func Redact(rawURL string) string {
	t, err := parse(rawURL)
	if err != nil {
		return "(malformed URL)"
	}
	return t.String()
}
