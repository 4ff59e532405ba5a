package capi

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/json"
)

// State is what an object says about its machines and its progress.
type State struct {
	// ProviderIDs name its machines at the provider.
	ProviderIDs []string    `json:"providerIDs,omitempty"`
	Conditions  []Condition `json:"conditions,omitempty"`
	// Phase is the one word in which some kinds sum that up.
	Phase string `json:"phase,omitempty"`
}

// Condition has what the conditions of every API version have in common.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Severity is in v1beta1 alone.
	Severity string `json:"severity,omitempty"`
	Since    string `json:"lastTransitionTime,omitempty"`
}

func (c Condition) String() string {
	return strings.TrimSuffix(c.Type+"="+c.Status+": "+cmp.Or(c.Message, c.Reason), ": ")
}

// Time is when the condition took its status, or zero if it does not say.
func (c Condition) Time() time.Time {
	since, _ := time.Parse(time.RFC3339, c.Since)
	return since.UTC()
}

var (
	failure = regexp.MustCompile(`(?i)fail|error|not ?found|denied|forbidden|unauthori[sz]ed|invalid|credential|` +
		`time(d )?out|unable|cannot|could not`)
	harmless = regexp.MustCompile(`(?i)failure[ -]?domain|timeout[:= ]+(of )?\d`)
)

// TellsOfFailure tells a failure from progress by its words. That is a guess: good enough to pick what to quote, and
// never a ground for a release.
func TellsOfFailure(text string) bool {
	return failure.MatchString(text) && failure.MatchString(harmless.ReplaceAllString(text, ""))
}

// Fails reports whether the condition tells of a failure.
func (c Condition) Fails() bool {
	switch {
	case c.Severity != "":
		return c.Severity != "Info"
	case c.Status == "True" && c.Type != "Deleting":
		return strings.Contains(c.Type, "Fail") || strings.Contains(c.Type, "Error")
	case c.Message == "" && strings.HasPrefix(c.Reason, "Not") && c.Reason != "NotFound": // Such as NotPaused.
		return false
	}
	return TellsOfFailure(c.Reason + " " + c.Message)
}

// Unhealthy reports whether it is a check of a control plane's health that has not passed.
func (c Condition) Unhealthy() bool {
	return strings.HasSuffix(c.Type, "Healthy") && c.Status != "True"
}

// ReadState reads an object of any kind. What has another shape than Cluster API's contract gives it is left out.
func ReadState(object []byte) State {
	var obj struct {
		Spec struct {
			ProviderID     string   `json:"providerID"`
			ProviderIDList []string `json:"providerIDList"`
		} `json:"spec"`
		Status status `json:"status"`
	}
	_ = json.Unmarshal(object, &obj) // It goes on past a field of the wrong type.
	ids := slices.Concat(obj.Spec.ProviderIDList, []string{obj.Spec.ProviderID})
	return State{
		ProviderIDs: slices.DeleteFunc(ids, func(id string) bool { return id == "" }),
		Conditions:  obj.Status.conditions(),
		Phase:       cmp.Or(obj.Status.Provisioning.State, obj.Status.Phase),
	}
}

type conditionList struct {
	Conditions []Condition `json:"conditions"`
}

type status struct {
	conditionList
	// V1Beta2 is where v1beta1 keeps the Deleting condition.
	V1Beta2 conditionList `json:"v1beta2"`
	// Deprecated is where v1beta2 keeps the conditions that have a severity.
	Deprecated struct {
		V1Beta1 conditionList `json:"v1beta1"`
	} `json:"deprecated"`
	Phase          string `json:"phase"`
	FailureMessage string `json:"failureMessage"`
	// A BareMetalHost has these two.
	ErrorMessage string `json:"errorMessage"`
	Provisioning struct {
		State string `json:"state"`
	} `json:"provisioning"`
}

func (s status) conditions() []Condition {
	all := slices.Concat(s.V1Beta2.Conditions, s.Conditions, s.Deprecated.V1Beta1.Conditions)
	if message := cmp.Or(s.FailureMessage, s.ErrorMessage); message != "" {
		all = append(all, Condition{Type: "Error", Status: "True", Message: message})
	}
	return all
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

const pausedCondition = "Paused"

// Pause returns the condition in which its controller says whether it is paused. It may be empty.
func (s State) Pause() Condition {
	if i := slices.IndexFunc(s.Conditions, func(c Condition) bool { return c.Type == pausedCondition }); i >= 0 {
		return s.Conditions[i]
	}
	return Condition{}
}

// Mirrors reports whether Cluster API copies the condition from a provider's object, so that it changes with each failed try.
func (c Condition) Mirrors() bool {
	return slices.Contains([]string{"InfrastructureReady", "Ready", "Available"}, c.Type)
}
