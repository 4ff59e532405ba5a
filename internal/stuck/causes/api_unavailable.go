package causes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// APIUnavailable says that a namespace waits for an API that does not answer.
const APIUnavailable Reason = "api-unavailable"

var apiUnavailable = definition{word: APIUnavailable, rank: 50, check: (*Diagnosis).apiUnavailable}

// apiUnavailable finds the APIServices that a namespace complains of. It cannot go until it has asked each API for its objects.
func (d *Diagnosis) apiUnavailable(o *graph.Object) *Cause {
	complaints := strings.Join(namespaceComplaints(o), " ")
	dead := slices.DeleteFunc(slices.Clone(d.APIServices.OrEmpty()), func(api snapshot.APIService) bool {
		version, group, _ := strings.Cut(api.Name, ".")
		return !strings.Contains(complaints, group+"/"+version)
	})
	if len(dead) == 0 {
		return nil
	}
	slices.SortFunc(dead, func(a, b snapshot.APIService) int { return strings.Compare(a.Name, b.Name) })
	c := &Cause{Reason: APIUnavailable, Message: "Kubernetes cannot tell whether it is empty, as an API does not answer"}
	var names []string
	for _, api := range dead {
		c.detail(fmt.Sprintf("APIService/%s → Service %s: %s", api.Name, api.Service, api.Message))
		names = append(names, "apiservice/"+api.Name)
	}
	c.remedy(None, "Get what is behind that Service running, and the deletion finishes by itself",
		d.Shell.Kubectl(append([]string{"describe"}, names...)...))
	return c.remedy(Orphans, "If that was uninstalled for good, delete its APIService. Whatever it stored for the namespace stays",
		d.Shell.Kubectl(append([]string{"delete"}, names...)...))
}
