package clusterapi

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func TestHoldings(t *testing.T) {
	for _, tc := range []struct{ kind, object, want string }{
		{
			"AWSCluster",
			`{spec: {network: {vpc: {id: vpc-1, internetGatewayId: igw-1}, subnets: [{id: private, resourceID: subnet-1, routeTableId: rtb-1}]}},
			status: {networkStatus: {apiServerElb: {name: lb}, securityGroups: {node: {id: sg-1, ingressRule: [{id: theirs}]}}}}}`,
			"apiServerElb/lb vpc-1 igw-1 rtb-1 sg-1 subnet-1",
		},
		{"AWSManagedControlPlane", `{spec: {eksClusterName: prod, network: {vpc: {id: vpc-1}}}}`, "eksCluster/prod vpc-1"},
		{"AWSManagedMachinePool", `{spec: {eksNodegroupName: pool, subnets: [{id: subnet-1}]}}`, "eksNodegroup/pool"},
		{"AzureCluster", `{spec: {resourceGroup: prod, networkSpec: {vnet: {name: net}}}}`, "resourceGroup/prod vnet/net"},
		{"GCPManagedControlPlane", `{spec: {clusterName: prod, location: europe-west1}}`, "cluster/prod"},
		{"HetznerCluster", `{status: {controlPlaneLoadBalancer: {id: 12}, networkStatus: {id: 7}}}`, "controlPlaneLoadBalancer/12 networkStatus/7"},
		{"OpenStackCluster", `{status: {network: {id: own}, externalNetwork: {id: public}}}`, "own"},
		{"AWSMachine", `{spec: {subnet: {id: subnet-1}}}`, ""},
		{"AWSCluster", `{spec: 3, status: {network: [null, "x"]}}`, ""},
	} {
		object, err := yaml.YAMLToJSON([]byte(tc.object))
		require.NoError(t, err)
		require.Equal(t, tc.want, strings.Join(Holdings("infrastructure."+Group, tc.kind, object), " "), tc.kind)
	}
}
