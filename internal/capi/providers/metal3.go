package providers

import "regexp"

func init() {
	const host = "host, which stays on and provisioned"
	add(&Provider{
		Name: "Metal3", Label: "infrastructure-metal3",
		Kinds: map[string]Kind{
			"Metal3Cluster":     {},
			"Metal3Machine":     {StandsFor: host, IsMachine: true},
			"Metal3Data":        {},
			"Metal3DataClaim":   {},
			"Metal3Remediation": {},
			"BareMetalHost.metal3.io": {
				Credentials: secretAt("spec.bmc.credentialsName"), StandsFor: host,
				Holds: []Held{{Type: "BMC of a " + host, Path: "spec.bmc.address"}},
			},
		},
		Operators: []string{"metal3.io"},
		Keeps:     regexp.MustCompile(`^baremetalhost\.metal3\.io/secret$`),
		Listings:  []string{"kubectl get baremetalhosts -n {namespace}"},
	})
}
