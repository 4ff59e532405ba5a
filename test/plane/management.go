package plane

import (
	"errors"
)

// Management is a control plane with Cluster API's real manager, some providers and Kubernetes' garbage collector.
type Management struct {
	*Plane
	// Core is Cluster API's manager, and Providers are the others.
	Core      *Provider
	Providers []*Provider
	// Guard and GuardPod are set by StartGuard.
	Guard    *Release
	GuardPod *Pod

	clusterAPIDir string
}

// NewManagement starts the control plane alone. The caller stops it.
func NewManagement() (*Management, error) {
	dir, err := ClusterAPIDir()
	if err != nil {
		return nil, err
	}
	p, err := Start()
	return &Management{Plane: p, Core: ClusterAPI(dir), clusterAPIDir: dir}, err
}

// AddKubeadm adds the bootstrap and control-plane managers to Providers.
func (m *Management) AddKubeadm() { m.Providers = append(m.Providers, Kubeadm(m.clusterAPIDir)...) }

// StartManagers installs and starts them all, and readies the cluster for clusterctl move.
func (m *Management) StartManagers() (err error) {
	all := append([]*Provider{m.Core}, m.Providers...)
	for _, provider := range all {
		err = errors.Join(err, m.InstallProvider(provider))
	}
	if err := errors.Join(err, m.EnableMove(m.clusterAPIDir), m.StartGarbageCollector()); err != nil {
		return err
	}
	for _, provider := range all {
		err = errors.Join(err, provider.Start())
	}
	return err
}

// StartGuard installs the chart with its default values, and starts one replica.
func (m *Management) StartGuard() (err error) {
	if m.Guard, err = m.Install("topology-guard"); err != nil {
		return err
	}
	m.GuardPod, err = m.Guard.StartPod()
	return err
}
