package plane

import (
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// egressConfig makes the API server reach every Service by HTTP CONNECT over a Unix socket. So the chart's Service
// works unchanged, with no privileged port, and nothing but a registered pod can be dialled.
const egressConfig = `
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - name: cluster
    connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %q}}}
`

// network plays kube-proxy: it hands each connection to a Service's next endpoint.
type network struct {
	server *http.Server

	mu        sync.Mutex
	endpoints map[string][]string // by the Service's host:port
}

func newNetwork(socket string) (*network, error) {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	n := &network{endpoints: map[string][]string{}}
	n.server = &http.Server{Handler: n, ReadHeaderTimeout: time.Minute}
	go func() { _ = n.server.Serve(listener) }()
	return n, nil
}

func (n *network) close() { _ = n.server.Close() }

func (n *network) set(service, endpoint string, ready bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.endpoints[service] = slices.DeleteFunc(n.endpoints[service], func(e string) bool { return e == endpoint })
	if ready {
		n.endpoints[service] = append(n.endpoints[service], endpoint)
	}
}

// LetDial lets the API server reach a server that the test runs.
func (p *Plane) LetDial(address string) { p.network.set(address, address, true) }

func (n *network) next(service string) (string, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	endpoints := n.endpoints[service]
	if len(endpoints) == 0 {
		return "", false
	}
	n.endpoints[service] = append(endpoints[1:], endpoints[0])
	return endpoints[0], true
}

func (n *network) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	endpoint, ok := n.next(r.RequestURI)
	if !ok {
		http.Error(w, "no endpoints", http.StatusServiceUnavailable)
		return
	}
	pod, err := net.Dial("tcp", endpoint)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = pod.Close() }()
	caller, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = caller.Close() }()
	_, _ = io.WriteString(caller, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(pod, caller)
		_ = pod.Close()
	}()
	_, _ = io.Copy(caller, pod)
}
