package clusterapi

import (
	"slices"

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
		} `json:"status"`
	}
	_ = json.Unmarshal(object, &obj) // It goes on past a field of the wrong type.
	return State{
		ProviderIDs: slices.DeleteFunc(append(obj.Spec.ProviderIDList, obj.Spec.ProviderID), func(id string) bool { return id == "" }),
		Conditions:  append(obj.Status.V1Beta2.Conditions, obj.Status.Conditions...),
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
