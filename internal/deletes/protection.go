package deletes

import (
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/users"
)

// ProtectLabel protects a Cluster, unless the config has a selector of its own.
const ProtectLabel = "topology-guard.io/protect"

// DefaultProtection is the chart's selector. Any value protects that does not plainly say no, as a typing mistake must not cost a cluster.
func DefaultProtection() labels.Selector {
	selector, _ := labels.Parse(ProtectLabel + "," + ProtectLabel + " notin (false,no,0)") // The text is fixed.
	return selector
}

// DescribeProtection names a selector in a sentence.
func DescribeProtection(protection labels.Selector) string {
	if protection.String() == DefaultProtection().String() {
		return ProtectLabel + " (any value but false, no and 0)"
	}
	return protection.String()
}

// Unprotect returns the arguments of kubectl that take a Cluster out of the selector. There are none if it selects every Cluster.
func Unprotect(protection labels.Selector, cluster *capi.Object) (args []string, found bool) {
	terms, _ := protection.Requirements()
	target := []string{"label", capi.Clusters.String() + "/" + cluster.Meta.Name, "-n", cluster.Meta.Namespace}
	for _, term := range terms {
		if !term.Matches(labels.Set{}) {
			return append(target, term.Key()+"-"), true
		}
	}
	if len(terms) == 0 {
		return nil, false
	}
	// The selector takes in every Cluster that has not opted out.
	optOut, value := terms[0], "true"
	if optOut.Operator() != selection.DoesNotExist {
		value = optOut.ValuesUnsorted()[0]
	}
	return append(target, "--overwrite", optOut.Key()+"="+value), true
}

// RetriesWithin is how soon after a refusal a controller tries again, if it still wants to. The longest back-off is 17 minutes.
const RetriesWithin = 20 * time.Minute

// KeepsTrying reports whether a user who was refused that long ago is a program that will try again.
func KeepsTrying(user string, ago time.Duration) bool {
	isProgram := user != "" && users.Directory{}.RoleOf(user) != users.Person
	return isProgram && ago <= RetriesWithin
}
