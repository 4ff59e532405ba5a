// Package plane runs a real etcd and kube-apiserver on loopback, for the demo and the tests. It plays the parts that
// are missing: the kubelet, and the Service network.
package plane

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/certs"
	"github.com/topology-guard/topology-guard/examples/podset"
)

// Plane is a running control plane. Client, Config and Kubeconfig are those of the user "admin", in system:masters.
type Plane struct {
	client.WithWatch
	Dir        string
	Config     *rest.Config
	Kubeconfig string
	// AuditLog is the API server's own. It holds only the requests that are made with Audited.
	AuditLog string
	Audited  *rest.Config
	CA       *certs.CA

	// controller is the client of Terminate.
	controller client.Client

	network   *network
	apiserver *Process
	apiArgs   []string

	mu    sync.Mutex
	stops []func()
}

// Network says where a plane is. With a Host that is not loopback it is a real one, with a node in it. Use that only in a
// network namespace that has no way out.
type Network struct {
	// Host is the API server's address, and Services the range of the Services' addresses.
	Host, Services string
}

const loopback = "127.0.0.1"

// Start starts a plane on loopback, with any further arguments for the API server.
func Start(apiArgs ...string) (*Plane, error) {
	return StartOn(Network{Host: loopback, Services: "127.77.0.0/24"}, apiArgs...)
}

// StartOn is Start on any network.
func StartOn(on Network, apiArgs ...string) (p *Plane, err error) {
	p = &Plane{apiArgs: apiArgs}
	if p.Dir, err = os.MkdirTemp("", "topology-guard-"); err != nil {
		return nil, err
	}
	p.onStop(func() { _ = os.RemoveAll(p.Dir) })
	if err := p.start(on); err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

func (p *Plane) start(on Network) (err error) {
	if p.CA, err = certs.NewCA(); err != nil {
		return err
	}
	firstService := netip.MustParsePrefix(on.Services).Addr().Next()
	pair, err := p.CA.Issue(time.Now().AddDate(1, 0, 0), on.Host, firstService.String())
	if err != nil {
		return err
	}
	in := func(name string) string { return filepath.Join(p.Dir, name) }
	if p.network, err = newNetwork(in("egress")); err != nil {
		return err
	}
	p.onStop(p.network.close)

	token, auditedToken := rand.Text(), rand.Text()
	if err := WriteFiles(p.Dir, map[string][]byte{
		"tls.crt": pair.Cert, "tls.key": pair.Key,
		"tokens.csv":  []byte(token + ",admin,admin,system:masters\n" + auditedToken + ",audited,audited\n"),
		"egress.yaml": fmt.Appendf(nil, egressConfig, in("egress")),
		"audit.yaml":  []byte("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, users: [audited]}]"),
	}); err != nil {
		return err
	}

	etcd, peer := "http://"+FreeAddress(), "http://"+FreeAddress()
	if _, err := p.Spawn(nil, "etcd", "--data-dir="+in("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd, "--listen-peer-urls="+peer,
		"--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer); err != nil {
		return err
	}

	_, port, _ := net.SplitHostPort(FreeAddress())
	address := net.JoinHostPort(on.Host, port)
	p.AuditLog = in("audit.log")
	p.apiArgs = append(p.apiArgs,
		"--etcd-servers="+etcd, "--bind-address="+on.Host, "--secure-port="+port,
		"--tls-cert-file="+in("tls.crt"), "--tls-private-key-file="+in("tls.key"),
		"--token-auth-file="+in("tokens.csv"), "--authorization-mode=RBAC",
		"--service-account-issuer=https://"+address,
		"--service-account-key-file="+in("tls.key"), "--service-account-signing-key-file="+in("tls.key"),
		"--audit-policy-file="+in("audit.yaml"), "--audit-log-path="+p.AuditLog,
		"--service-cluster-ip-range="+on.Services, "--advertise-address="+on.Host, "--kubelet-preferred-address-types=InternalIP",
	)
	if on.Host == loopback {
		p.apiArgs = append(p.apiArgs,
			"--disable-admission-plugins=ServiceAccount",                                          // No controller makes the default ServiceAccounts.
			"--endpoint-reconciler-type=none", "--egress-selector-config-file="+in("egress.yaml"), // These keep all traffic on loopback.
		)
	}
	p.Config = &rest.Config{
		Host: "https://" + address, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: p.CA.PEM},
		QPS: -1, WarningHandlerWithContext: rest.NoWarnings{},
	}
	p.Audited = rest.CopyConfig(p.Config)
	p.Audited.BearerToken = auditedToken
	if err := p.StartAPIServer(); err != nil {
		return err
	}
	if p.Kubeconfig, err = p.WriteKubeconfig(p.Config); err != nil {
		return err
	}
	if p.controller, err = NewClient(p.As("system:serviceaccount:capd-system:capd-manager", "system:masters")); err != nil {
		return err
	}
	p.WithWatch, err = NewClient(p.Config)
	return err
}

// StartAPIServer starts the API server again after KillAPIServer, and waits until it is ready. It trades memory for CPU.
func (p *Plane) StartAPIServer() (err error) {
	if p.apiserver, err = p.Spawn([]string{"GOGC=800", "GOMEMLIMIT=1500MiB"}, "kube-apiserver", p.apiArgs...); err != nil {
		return err
	}
	httpClient, err := rest.HTTPClientFor(p.Config)
	if err != nil {
		return err
	}
	return p.apiserver.AwaitOK(httpClient, p.Config.Host+"/readyz")
}

// FailedOpen returns the API server's log lines on the calls to a release that it went on without.
func (p *Plane) FailedOpen(release string) (lines string) {
	for line := range strings.Lines(p.apiserver.Stderr()) {
		if strings.Contains(line, "failing open") && strings.Contains(line, release) {
			lines += line
		}
	}
	return lines
}

// KillAPIServer ends the API server, and leaves etcd running.
func (p *Plane) KillAPIServer() { p.apiserver.Kill() }

// Stop ends every process and removes every file.
func (p *Plane) Stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, stop := range slices.Backward(p.stops) {
		stop()
	}
	p.stops = nil
}

func (p *Plane) onStop(stop func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stops = append(p.stops, stop)
}

// As returns a config that impersonates the user.
func (p *Plane) As(user string, groups ...string) *rest.Config {
	config := rest.CopyConfig(p.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: groups}
	return config
}

// WriteKubeconfig writes a config to a new file, and returns its path.
func (p *Plane) WriteKubeconfig(config *rest.Config) (string, error) {
	path := filepath.Join(p.Dir, "kubeconfig-"+rand.Text()[:8])
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"local": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"local": {
			Token: config.BearerToken, Impersonate: config.Impersonate.UserName, ImpersonateGroups: config.Impersonate.Groups,
		}},
		Contexts:       map[string]*clientcmdapi.Context{"local": {Cluster: "local", AuthInfo: "local"}},
		CurrentContext: "local",
	}, path)
}

// NewClient returns a client that knows the built-in kinds and PodSets.
func NewClient(config *rest.Config) (client.WithWatch, error) {
	scheme, err := scheme()
	if err != nil {
		return nil, err
	}
	return client.NewWithWatch(config, client.Options{Scheme: scheme})
}

var scheme = sync.OnceValues(func() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, podset.AddToScheme(scheme)
})

// WriteFiles writes each file into dir, which it makes if need be.
func WriteFiles(dir string, files map[string][]byte) error {
	err := os.MkdirAll(dir, 0o700)
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return err
}
