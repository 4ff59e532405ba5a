package clusterapi

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTellsOfRefusal(t *testing.T) {
	for text, want := range map[string]bool{
		"StatusCode: 401, api error AuthFailure: AWS was not able to validate the provided access credentials": true,
		"AADSTS7000222: The provided client secret keys are expired":                                           true,
		`oauth2: "invalid_grant" "Invalid JWT Signature."`:                                                     true,
		"ServerFaultCode: Cannot complete login due to an incorrect user name or password.":                    true,

		"UnauthorizedOperation: You are not authorized to perform ec2:DeleteVpc": false,
		"failed to authenticate: dial tcp: lookup keystone: no such host":        false,
		"authentication failed: got 503":                                         false,
		"DependencyViolation: the vpc has dependencies":                          false,
	} {
		require.Equal(t, want, TellsOfRefusal(text), text)
	}
}
