package plane

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

// Proxy stands between a client and the API server. It can hold, cut and rewrite watches, and meddle with requests.
type Proxy struct {
	// Config reaches the API server through the proxy, as the administrator.
	Config *rest.Config

	server  *httptest.Server
	forward *httputil.ReverseProxy

	mu        sync.Mutex
	held      map[string]chan struct{} // by resource; closed on release
	watches   map[*io.PipeWriter]string
	rewrite   func(resource string, event []byte) []byte
	intercept func(w http.ResponseWriter, r *http.Request, forward http.Handler)
	requests  []string
}

// NewProxy starts a proxy that ends, at the latest, with the plane.
func (p *Plane) NewProxy() (*Proxy, error) {
	target, err := url.Parse(p.Config.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(p.Config))
	if err != nil {
		return nil, err
	}
	pair, err := p.CA.Issue(time.Now().AddDate(1, 0, 0), "127.0.0.1")
	if err != nil {
		return nil, err
	}
	cert, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return nil, err
	}

	x := &Proxy{held: map[string]chan struct{}{}, watches: map[*io.PipeWriter]string{}}
	quiet := log.New(io.Discard, "", 0)
	x.forward = &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: quiet, ModifyResponse: x.tap,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			if isWatch(r.In) { // One JSON event to a line, so that the stream can be split.
				accepted := slices.DeleteFunc(strings.Split(r.In.Header.Get("Accept"), ","), func(media string) bool {
					return !strings.Contains(media, "json")
				})
				r.Out.Header.Set("Accept", strings.Join(append(accepted, "application/json"), ","))
				r.Out.Header.Del("Accept-Encoding")
			}
		},
	}
	x.server = httptest.NewUnstartedServer(x)
	x.server.TLS, x.server.EnableHTTP2, x.server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{cert}}, true, quiet
	x.server.StartTLS()
	p.onStop(x.Close)
	x.Config = rest.CopyConfig(p.Config)
	x.Config.Host = x.server.URL
	return x, nil
}

// Close ends the proxy and its connections.
func (x *Proxy) Close() { _ = x.server.Config.Close() }

func isWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

func (x *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	method := r.Method
	if isWatch(r) {
		method = "WATCH"
	}
	x.mu.Lock()
	x.requests = append(x.requests, method+" "+r.URL.RequestURI())
	intercept := x.intercept
	x.mu.Unlock()
	if intercept != nil {
		intercept(w, r, x.forward)
	} else {
		x.forward.ServeHTTP(w, r)
	}
}

func (x *Proxy) tap(resp *http.Response) error {
	if !isWatch(resp.Request) || resp.StatusCode != http.StatusOK {
		return nil
	}
	resource, upstream := path.Base(resp.Request.URL.Path), resp.Body
	reader, writer := io.Pipe()
	resp.Body = reader
	x.mu.Lock()
	defer x.mu.Unlock()
	x.watches[writer] = resource
	go func() {
		defer func() {
			_, _ = upstream.Close(), writer.Close()
			x.mu.Lock()
			defer x.mu.Unlock()
			delete(x.watches, writer)
		}()
		x.relay(resp.Request.Context(), resource, bufio.NewReader(upstream), writer)
	}()
	return nil
}

func (x *Proxy) relay(ctx context.Context, resource string, from *bufio.Reader, to io.Writer) {
	for {
		event, err := from.ReadBytes('\n')
		x.mu.Lock()
		held := x.held[resource]
		x.mu.Unlock()
		if held != nil { // The end of the stream is held too, or the client would list again.
			select {
			case <-held:
			case <-ctx.Done():
				return
			}
		}
		if err != nil {
			return
		}
		x.mu.Lock()
		rewrite := x.rewrite
		x.mu.Unlock()
		if rewrite != nil {
			event = rewrite(resource, event)
		}
		if _, err := to.Write(event); err != nil {
			return
		}
	}
}

// Hold stalls the watches of a resource. On release they deliver all that they held, in order.
func (x *Proxy) Hold(resource string) (release func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	held := make(chan struct{})
	x.held[resource] = held
	return sync.OnceFunc(func() { close(held) })
}

// Cut ends the open watches of a resource, as a timeout would.
func (x *Proxy) Cut(resource string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for writer, watched := range x.watches {
		if watched == resource {
			_ = writer.Close()
		}
	}
}

// Rewrite passes every watch event, a line of JSON, through f.
func (x *Proxy) Rewrite(f func(resource string, event []byte) []byte) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.rewrite = f
}

// Intercept hands every request to f, which may forward it.
func (x *Proxy) Intercept(f func(w http.ResponseWriter, r *http.Request, forward http.Handler)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.intercept = f
}

// Requests returns the requests so far that start with the prefix. Each reads "METHOD /path?query", or "WATCH ...".
func (x *Proxy) Requests(prefix string) []string {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(x.requests), func(r string) bool { return !strings.HasPrefix(r, prefix) })
}
