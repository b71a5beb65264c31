// Package redisconn connects to any kind of Redis by one form of URL:
//
//	redis://user:password@host:6379/0
//	unix:///run/redis.sock
//	redis+sentinel://user:password@host1,host2/master/0?sentinel_password=p
//	redis+cluster://user:password@host1,host2
//
// With rediss in place of redis it uses TLS, and takes the options ca_file,
// cert_file, key_file and server_name. Other options are those of go-redis.
// No error holds a password.
package redisconn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// defaults make a Redis that is away or frozen fail a command within
// read_timeout, where go-redis would keep the caller for over 20 seconds.
var defaults = map[string]string{
	"read_timeout":            "2s",
	"dial_timeout":            "2s",
	"dialer_retries":          "1",
	"context_timeout_enabled": "true",
}

// Open connects to the Redis at rawURL. A redis:// URL that turns out to be a
// node of a cluster gives a client for the whole cluster.
func Open(rawURL string) (redis.UniversalClient, error) {
	t, err := parse(rawURL)
	if err != nil {
		return nil, err
	}
	rdb, err := t.open()
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", t, err)
	}
	return rdb, nil
}

var modeLine = regexp.MustCompile(`(?m)^(?:redis|server)_mode:(\w+)`)

func (t target) open() (redis.UniversalClient, error) {
	rdb, err := t.client()
	if err != nil {
		return nil, err
	}
	ctx := context.Background() // the client bounds each command
	if err := rdb.Ping(ctx).Err(); err != nil {
		_ = rdb.Close()
		return nil, err
	}
	if t.topology != standalone {
		return rdb, nil
	}
	// A server that withholds INFO is taken for what the URL says.
	mode := modeLine.FindStringSubmatch(rdb.Info(ctx, "server").Val())
	if mode == nil || mode[1] == "standalone" {
		return rdb, nil
	}
	_ = rdb.Close()
	if topology(mode[1]) == cluster && t.scheme != "unix" {
		t.topology = cluster
		return t.open()
	}
	return nil, fmt.Errorf("this server is in %[1]s mode, which takes a redis+%[1]s:// URL", mode[1])
}

func (t target) client() (redis.UniversalClient, error) {
	options := url.Values{}
	for name, value := range defaults {
		options.Set(name, value)
	}
	maps.Copy(options, t.query)
	t.query = options

	secure, err := t.takeTLS()
	if err != nil {
		return nil, err
	}
	switch t.topology {
	case sentinel:
		return t.sentinelClient(secure)
	case cluster:
		return t.clusterClient(secure)
	}
	opts, err := redis.ParseURL(t.native())
	if err != nil {
		return nil, err
	}
	secure.apply(opts.TLSConfig)
	return bounded(redis.NewClient(opts), opts.ReadTimeout), nil
}

func (t target) sentinelClient(secure tlsSettings) (redis.UniversalClient, error) {
	master, db, _ := strings.Cut(strings.TrimPrefix(t.path, "/"), "/")
	if master == "" {
		return nil, errors.New("the path must name the master, as in redis+sentinel://host1,host2/mymaster")
	}
	user, password := t.take("sentinel_username"), t.take("sentinel_password")
	t.path = db
	opts, err := redis.ParseFailoverURL(t.native())
	if err != nil {
		return nil, err
	}
	opts.MasterName = master
	// go-redis gives a URL's user to the sentinels. Here it is always for the data.
	opts.Username, opts.Password = opts.SentinelUsername, opts.SentinelPassword
	opts.SentinelUsername, opts.SentinelPassword = user, password
	secure.apply(opts.TLSConfig)
	return bounded(redis.NewFailoverClient(opts), opts.ReadTimeout), nil
}

func (t target) clusterClient(secure tlsSettings) (redis.UniversalClient, error) {
	if db := strings.Trim(t.path, "/"); db != "" && db != "0" {
		return nil, errors.New("a cluster has only database 0")
	}
	opts, err := redis.ParseClusterURL(t.native())
	if err != nil {
		return nil, err
	}
	// A frozen master sends no redirect, so only a reload finds its successor.
	opts.ClusterStateReloadInterval = 2 * time.Second
	secure.apply(opts.TLSConfig)
	rdb := redis.NewClusterClient(opts)
	rdb.OnNewNode(func(node *redis.Client) { bounded(node, opts.ReadTimeout) })
	return bounded(rdb, opts.ReadTimeout), nil
}
