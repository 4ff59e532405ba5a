package plane

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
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

	mu sync.Mutex
	// endpoints and owners are by the Service's host:port.
	endpoints map[string][]string
	owners    map[string]types.UID
	// lags and open are by endpoint: how long its bytes take to arrive, and how many connections it has.
	lags map[string]time.Duration
	open map[string]int
}

func newNetwork(socket string) (*network, error) {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	n := &network{
		endpoints: map[string][]string{}, owners: map[string]types.UID{}, lags: map[string]time.Duration{}, open: map[string]int{},
	}
	n.server = &http.Server{Handler: n, ReadHeaderTimeout: time.Minute}
	go func() { _ = n.server.Serve(listener) }()
	return n, nil
}

func (n *network) close() { _ = n.server.Close() }

// route returns the Service's address. One that was deleted may have had it before, and its pods must get no more calls.
func (n *network) route(service *corev1.Service) string {
	address := fmt.Sprintf("%s:%d", service.Spec.ClusterIP, service.Spec.Ports[0].Port)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.owners[address] != service.UID {
		n.owners[address] = service.UID
		delete(n.endpoints, address)
	}
	return address
}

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
	n.open[endpoints[0]]++
	return endpoints[0], true
}

func (n *network) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	endpoint, ok := n.next(r.RequestURI)
	if !ok {
		http.Error(w, "no endpoints", http.StatusServiceUnavailable)
		return
	}
	defer n.closed(endpoint)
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
	toCaller := lagging{caller, n, endpoint}
	_, _ = io.Copy(toCaller, pod)
	_, _ = toCaller.Write(nil) // The end of the connection lags too.
}

func (n *network) closed(endpoint string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.open[endpoint]--
}

// lagging delays what an endpoint sends, its word that it is closing the connection included.
type lagging struct {
	to       io.Writer
	network  *network
	endpoint string
}

func (l lagging) Write(p []byte) (int, error) {
	l.network.mu.Lock()
	lag := l.network.lags[l.endpoint]
	l.network.mu.Unlock()
	time.Sleep(lag)
	return l.to.Write(p)
}

// SetLag makes all that the pod sends to the API server take that long.
func (p *Pod) SetLag(lag time.Duration) {
	n := p.release.Plane.network
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lags[p.endpoint()] = lag
}

// Connections counts those that the API server has to the pod.
func (p *Pod) Connections() int {
	n := p.release.Plane.network
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.open[p.endpoint()]
}
