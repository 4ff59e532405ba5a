package plane

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
)

// Grant gives a user the rights of one RBAC rule, which is in YAML, in the whole cluster.
func (p *Plane) Grant(user, rule string) error {
	name := "grant-" + strings.ToLower(rand.Text()[:8])
	role := Object(fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: [%s]}", name, rule))
	binding := Object(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %s},
		roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %q}]}`, name, user))
	return errors.Join(p.Create(context.Background(), role), p.Create(context.Background(), binding))
}
