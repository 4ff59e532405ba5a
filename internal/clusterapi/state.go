package clusterapi

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/json"
)

// State is what an object of Cluster API or a provider says about its machines and its progress.
type State struct {
	// ProviderIDs name its machines at the provider.
	ProviderIDs []string
	Conditions  []Condition
}

// Condition has what the conditions of every API version have in common.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Severity is in v1beta1 alone.
	Severity string `json:"severity"`
	Since    string `json:"lastTransitionTime"`
}

func (c Condition) String() string {
	return strings.TrimSuffix(c.Type+"="+c.Status+": "+cmp.Or(c.Message, c.Reason), ": ")
}

// failure tells a failure from progress, which many providers report as a false condition too.
var failure = regexp.MustCompile(`(?i)fail|error|not ?found|denied|forbidden|unauthori[sz]ed|invalid|credential|time(d )?out|unable|cannot|could not`)

// Fails reports whether the condition tells of a failure.
func (c Condition) Fails() bool {
	if c.Severity != "" {
		return c.Severity != "Info"
	}
	return (c.Status != "True" || c.Type == "Deleting" || failure.MatchString(c.Type)) && failure.MatchString(c.Reason+" "+c.Message)
}

// Before reports whether the condition is known to have been so since before that time.
func (c Condition) Before(t time.Time) bool {
	since, err := time.Parse(time.RFC3339, c.Since)
	return err == nil && since.Before(t)
}

// ReadState reads an object of any kind. What has another shape than Cluster API's contract gives it is left out.
func ReadState(object []byte) State {
	var obj struct {
		Spec struct {
			ProviderID     string   `json:"providerID"`
			ProviderIDList []string `json:"providerIDList"`
		} `json:"spec"`
		Status struct {
			Conditions []Condition `json:"conditions"`
			// V1Beta2 is where v1beta1 keeps the Deleting condition.
			V1Beta2 struct {
				Conditions []Condition `json:"conditions"`
			} `json:"v1beta2"`
			// Deprecated is where v1beta2 keeps the conditions that have a severity.
			Deprecated struct {
				V1Beta1 struct {
					Conditions []Condition `json:"conditions"`
				} `json:"v1beta1"`
			} `json:"deprecated"`
		} `json:"status"`
	}
	_ = json.Unmarshal(object, &obj) // It goes on past a field of the wrong type.
	return State{
		ProviderIDs: slices.DeleteFunc(append(obj.Spec.ProviderIDList, obj.Spec.ProviderID), func(id string) bool { return id == "" }),
		Conditions:  slices.Concat(obj.Status.V1Beta2.Conditions, obj.Status.Conditions, obj.Status.Deprecated.V1Beta1.Conditions),
	}
}

// Deleting returns the condition in which a terminating object says what it waits for. It may be empty.
func (s State) Deleting() Condition {
	for _, c := range s.Conditions {
		if c.Type == "Deleting" && c.Status == "True" {
			return c
		}
	}
	return Condition{}
}
