package providers

import (
	"regexp"
	"slices"
)

func init() {
	identity := []Link{{Path: "spec.identityRef"}}
	rosaLogin := append(secretAt("spec.credentialsSecretRef"), identity...)
	role := Held{Type: "IAM role", Path: "spec.roleName", Prefix: "role/", MayBeBrought: true}
	launchTemplate := Held{Type: "launch template", Path: "status.launchTemplateID"}
	// The provider deletes a VPC and its parts only if the VPC has this tag.
	ownVPC := Sign{Path: "spec.network.vpc.tags.[sigs.k8s.io/cluster-api-provider-aws/cluster/*]", Is: "owned"}
	// The user gives a name both to choose one, and to bring a load balancer of their own.
	named := Sign{Path: "spec.controlPlaneLoadBalancer.name"}
	network := []Held{
		{Type: "bastion instance", Path: "status.bastion.id"},
		{Type: "load balancer", Path: named.Path, Prefix: "apiServerElb/", MayBeBrought: true},
		{Type: "load balancer", Path: "status.networkStatus.apiServerElb.arn", Unless: []Sign{named}},
		{Type: "load balancer", Path: "status.networkStatus.apiServerElb.name", Prefix: "apiServerElb/", Unless: []Sign{named, {Path: ".arn"}}},
		{Type: "load balancer", Path: "status.networkStatus.secondaryAPIServerELB.arn", MayBeBrought: true},
		{Type: "VPC", Path: "spec.network.vpc.id", OwnIf: ownVPC},
		{Type: "subnet", Path: "spec.network.subnets.resourceID", OwnIf: ownVPC},
		{Type: "subnet", Path: "spec.network.subnets.id", OwnIf: ownVPC, Unless: []Sign{{Path: ".resourceID"}}},
		{Type: "NAT gateway", Path: "spec.network.subnets.natGatewayId", OwnIf: ownVPC},
		{Type: "elastic IP", Path: "status.networkStatus.natGatewaysIPs", OwnIf: ownVPC},
		{Type: "internet gateway", Path: "spec.network.vpc.internetGatewayId", OwnIf: ownVPC},
		{Type: "carrier gateway", Path: "spec.network.vpc.carrierGatewayId", OwnIf: ownVPC},
		{Type: "egress-only gateway", Path: "spec.network.vpc.ipv6.egressOnlyInternetGatewayId", OwnIf: ownVPC},
		{Type: "route table", Path: "spec.network.subnets.routeTableId", OwnIf: ownVPC},
		// A group that the user has put in place of one of the provider's comes first, and so keeps this mark.
		{Type: "security group", Path: "spec.network.securityGroupOverrides.*", MayBeBrought: true},
		{Type: "security group", Path: "status.networkStatus.securityGroups.*.id"},
	}
	add(&Provider{
		Name: "AWS", Label: "infrastructure-aws", IsUndeleteTried: true,
		Kinds: map[string]Kind{
			"AWSCluster": {
				StallsWithout: ItsCluster,
				Credentials:   identity, StandsFor: "network", Place: "spec.region",
				Holds: append(slices.Clone(network), Held{Type: "S3 bucket", Path: "spec.s3Bucket.name", Prefix: "s3Bucket/"}),
			},
			"AWSManagedControlPlane": {
				StallsWithout: ItsCluster,
				Credentials:   identity, StandsFor: "EKS cluster", Place: "spec.region", Mark: "spec.eksClusterName", IsManaged: true,
				Holds: slices.Concat([]Held{
					{Type: "EKS cluster", Path: "spec.eksClusterName", Prefix: "eksCluster/"},
					{Type: "OIDC provider", Path: "status.oidcProvider.arn"},
					role,
				}, network),
			},
			"AWSManagedCluster": {},
			"AWSMachine":        {StallsWithout: Either, StandsFor: "EC2 instance", IsMachine: true, MachineID: Held{Path: "spec.instanceID"}},
			"AWSMachinePool": {
				StallsWithout: ItsCluster,
				StandsFor:     "Auto Scaling group", IsMachine: true, Holds: []Held{launchTemplate},
			},
			"AWSManagedMachinePool": {
				StallsWithout: ItsCluster,
				StandsFor:     "EKS node", IsMachine: true,
				Holds: []Held{{Type: "EKS node group", Path: "spec.eksNodegroupName", Prefix: "eksNodegroup/"}, launchTemplate, role},
			},
			"AWSFargateProfile": {
				StandsFor: "Fargate profile", Holds: []Held{{Type: "Fargate profile", Path: "spec.profileName", Prefix: "fargateProfile/"}, role},
			},
			"AWSClusterControllerIdentity": {},
			"AWSClusterRoleIdentity":       {Credentials: []Link{{Path: "spec.sourceIdentityRef"}}},
			"AWSClusterStaticIdentity":     {Credentials: secretAt("spec.secretRef")},

			"ROSACluster": {},
			"ROSAControlPlane": {
				Credentials: rosaLogin, StandsFor: "ROSA cluster", Place: "spec.region", IsManaged: true,
				Holds: []Held{{Type: "ROSA cluster", Path: "spec.rosaClusterName", Prefix: "rosaCluster/"}},
			},
			"ROSAMachinePool": {
				StandsFor: "ROSA node", IsMachine: true, Holds: []Held{{Type: "ROSA machine pool", Path: "spec.nodePoolName", Prefix: "nodePool/"}},
			},
			"ROSANetwork": {
				Credentials: identity, StandsFor: "CloudFormation stack", Place: "spec.region",
				Holds: []Held{{Type: "CloudFormation stack", Path: "spec.stackName", Prefix: "stack/"}},
			},
			"ROSARoleConfig": {
				Credentials: rosaLogin, StandsFor: "IAM role",
				Holds: []Held{
					{Type: "OIDC provider", Path: "status.oidcProviderARN"},
					{Type: "IAM role", Path: "status.accountRolesRef.*"},
					{Type: "IAM role", Path: "status.operatorRolesRef.*"},
				},
			},
		},
		// EC2 says AuthFailure of other things too, such as an image that the account may not use.
		Refusal: regexp.MustCompile(`AuthFailure.*validate|` +
			`\b(InvalidClientTokenId|InvalidAccessKeyId|SignatureDoesNotMatch|UnrecognizedClientException|InvalidIdentityToken)\b`),
		Listings: []string{
			// An EKS cluster's network is tagged with the Cluster's name, and the rest of it with its name at EKS.
			"aws resourcegroupstaggingapi get-resources --region={place} " +
				"--tag-filters Key=sigs.k8s.io/cluster-api-provider-aws/cluster/{cluster},Values=owned",
			"aws resourcegroupstaggingapi get-resources --region={place} " +
				"--tag-filters Key=sigs.k8s.io/cluster-api-provider-aws/cluster/{mark},Values=owned",
			// This finds the load balancers and volumes that the workload cluster made.
			"aws resourcegroupstaggingapi get-resources --region={place} --tag-filters Key=kubernetes.io/cluster/{mark},Values=owned",
		},
	})
}
