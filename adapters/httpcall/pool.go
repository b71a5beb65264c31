package httpcall

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http/httpproxy"
)

const (
	// idleTimeout is below the five seconds after which common servers hang up. A
	// request that crosses such a close has an unknown outcome.
	idleTimeout    = 4 * time.Second
	maxIdle        = 1024
	connectTimeout = 10 * time.Second
	maxHeaderBytes = 64 << 10
)

// A pool keeps idle connections and hands out the most recently used.
//
// It stands in for the pool of [http.Transport], which cannot connect ahead of a
// request, and which re-sends requests outside their slots. A connection carries
// one call at a time, over HTTP/2 too: no call waits behind another's bytes, and
// a broken connection leaves one outcome in doubt.
type pool struct {
	transport   *http.Transport
	idleTimeout time.Duration

	mu     sync.Mutex
	idle   map[origin][]*conn // oldest first, never empty
	count  int
	sweep  *time.Timer // nil while nothing is idle
	closed bool
}

type origin struct{ scheme, host string }

type conn struct {
	*http.ClientConn
	origin origin
	// pooled says that the connection has been in the pool, last at idleSince.
	pooled    bool
	idleSince time.Time
}

// discard closes c without waiting, since a TLS farewell can block for seconds.
func (c *conn) discard() { go c.Close() }

// destination is the context key of the URL that a connection is for.
type destination struct{}

func newPool(opts Options) *pool {
	proxyFor := httpproxy.FromEnvironment().ProxyFunc()
	return &pool{
		idle:        map[origin][]*conn{},
		idleTimeout: idleTimeout,
		transport: &http.Transport{
			// The request that NewClientConn makes up lacks the port, which NO_PROXY may name.
			Proxy: func(r *http.Request) (*url.URL, error) {
				return proxyFor(r.Context().Value(destination{}).(*url.URL))
			},
			DialContext:            opts.Dial,
			TLSClientConfig:        opts.TLS.Clone(),
			ForceAttemptHTTP2:      true,
			MaxResponseHeaderBytes: maxHeaderBytes,
		},
	}
}

// get returns an idle connection to u's server, or makes one.
func (p *pool) get(ctx context.Context, u *url.URL) (*conn, error) {
	to := origin{u.Scheme, u.Host}
	for c := p.pop(to); c != nil; c = p.pop(to) {
		if time.Since(c.idleSince) < p.idleTimeout && c.Available() > 0 {
			return c, nil
		}
		c.discard()
	}
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	address, err := httpguts.PunycodeHostPort(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, destination{}, u), connectTimeout)
	defer cancel()
	client, err := p.transport.NewClientConn(ctx, u.Scheme, address)
	if err != nil {
		return nil, err
	}
	return &conn{ClientConn: client, origin: to}, nil
}

func (p *pool) pop(to origin) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	conns := p.idle[to]
	if len(conns) == 0 {
		return nil
	}
	last := len(conns) - 1
	c := conns[last]
	p.remove(to, last, last+1)
	return c
}

// put takes back a connection that has no call in progress.
func (p *pool) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || c.Err() != nil {
		c.discard()
		return
	}
	// The newcomer stays, since its job may be about to come back for it.
	if p.count == maxIdle {
		for to, conns := range p.idle {
			conns[0].discard()
			p.remove(to, 0, 1)
			break
		}
	}
	c.pooled, c.idleSince = true, time.Now()
	p.idle[c.origin] = append(p.idle[c.origin], c)
	p.count++
	if p.sweep == nil {
		p.sweep = time.AfterFunc(p.idleTimeout, p.expire)
	}
}

func (p *pool) remove(to origin, from, until int) {
	p.count -= until - from
	if p.idle[to] = slices.Delete(p.idle[to], from, until); len(p.idle[to]) == 0 {
		delete(p.idle, to)
	}
}

func (p *pool) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for to, conns := range p.idle {
		stale := 0
		for ; stale < len(conns) && time.Since(conns[stale].idleSince) >= p.idleTimeout; stale++ {
			conns[stale].discard()
		}
		p.remove(to, 0, stale)
	}
	if p.count == 0 {
		p.sweep = nil
		return
	}
	p.sweep.Reset(p.idleTimeout / 4)
}

func (p *pool) close() {
	p.mu.Lock()
	idle := p.idle
	p.idle, p.count, p.closed = nil, 0, true
	if p.sweep != nil {
		p.sweep.Stop()
	}
	p.mu.Unlock()

	var closing sync.WaitGroup
	for _, conns := range idle {
		for _, c := range conns {
			closing.Go(func() { _ = c.Close() })
		}
	}
	closing.Wait()
}
