package plane

// InstallCertManagerCRDs installs cert-manager's real CRDs.
func (p *Plane) InstallCertManagerCRDs() error {
	dir, err := ModuleDir(".", "github.com/cert-manager/cert-manager")
	if err != nil {
		return err
	}
	return p.InstallCRDs(dir + "/deploy/crds")
}

// StartCertManager starts cert-manager's real controllers and CA injector, which make builds from hack/certmanager.
func (p *Plane) StartCertManager() (*Process, error) {
	return p.Spawn([]string{"KUBECONFIG=" + p.Kubeconfig}, "cert-manager")
}
