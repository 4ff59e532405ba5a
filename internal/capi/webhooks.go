package capi

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// The kinds of webhook configuration.
const (
	Mutating   = "MutatingWebhookConfiguration"
	Validating = "ValidatingWebhookConfiguration"
)

// ServiceName names a Service. It is zero for a webhook that is called by URL.
type ServiceName struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (s ServiceName) String() string { return s.Namespace + "/" + s.Name }

// Service is a Service that a webhook calls, as it was looked up.
type Service struct {
	ServiceName
	Gone     bool              `json:"gone,omitempty"`
	Selector map[string]string `json:"selector,omitempty"`
}

// Webhook is an entry of a webhook configuration.
type Webhook struct {
	// Kind and Configuration name that configuration, and Provider is its ProviderLabel.
	Kind          string      `json:"kind"`
	Configuration string      `json:"configuration"`
	Provider      string      `json:"provider,omitempty"`
	Name          string      `json:"name"`
	Service       ServiceName `json:"service,omitzero"`
	Path          string      `json:"path,omitempty"`
	// Updates are the rules by which it is shown updates.
	Updates []admissionregistrationv1.Rule `json:"updates"`
	// Unavoidable says that each of those updates fails while the webhook cannot be called.
	Unavoidable bool `json:"unavoidable,omitempty"`
	// Mixed says that other entries of the configuration call something else.
	Mixed bool `json:"mixed,omitempty"`
}

// ReadWebhooks reads the JSON of a configuration of either kind.
func ReadWebhooks(kind string, raw []byte) ([]Webhook, error) {
	var configuration admissionregistrationv1.ValidatingWebhookConfiguration // A mutating one has all of its fields.
	if err := json.Unmarshal(raw, &configuration); err != nil {
		return nil, err
	}
	var all []Webhook
	mixed := false
	for _, entry := range configuration.Webhooks {
		w := Webhook{
			Kind: kind, Configuration: configuration.Name, Provider: configuration.Labels[ProviderLabel], Name: entry.Name,
			Updates: updateRules(entry), Unavoidable: isUnavoidable(entry),
		}
		if service := entry.ClientConfig.Service; service != nil {
			w.Service, w.Path = ServiceName{service.Namespace, service.Name}, ptr.Deref(service.Path, "")
		}
		all = append(all, w)
		mixed = mixed || w.Service != all[0].Service
	}
	for i := range all {
		all[i].Mixed = mixed
	}
	return all, nil
}

func updateRules(entry admissionregistrationv1.ValidatingWebhook) (rules []admissionregistrationv1.Rule) {
	for _, rule := range entry.Rules {
		if matches(rule.Operations, admissionregistrationv1.Update) {
			rules = append(rules, rule.Rule)
		}
	}
	return rules
}

func isUnavoidable(entry admissionregistrationv1.ValidatingWebhook) bool {
	takesAll := func(selector *metav1.LabelSelector) bool { return selector == nil || selector.Size() == 0 }
	failsClosed := ptr.Deref(entry.FailurePolicy, admissionregistrationv1.Fail) == admissionregistrationv1.Fail
	return failsClosed && takesAll(entry.NamespaceSelector) && takesAll(entry.ObjectSelector) && len(entry.MatchConditions) == 0
}

func matches[T ~string](list []T, value T) bool {
	return slices.Contains(list, value) || slices.Contains(list, "*") || slices.Contains(list, "*/*")
}

// Covers reports whether it is shown updates of the resource.
func (w Webhook) Covers(resource schema.GroupResource) bool {
	return slices.ContainsFunc(w.Updates, func(rule admissionregistrationv1.Rule) bool {
		return matches(rule.APIGroups, resource.Group) && matches(rule.Resources, resource.Resource)
	})
}

// isWrittenFor tells a kind's own webhook, which is named after it, from that of a policy engine.
func (w Webhook) isWrittenFor(kind string) bool {
	return strings.Contains(w.Name+" "+w.Path, strings.ToLower(kind))
}

func (w Webhook) String() string { return w.Name + " of " + w.Kind + "/" + w.Configuration }

// Refusal is the API server's word that a webhook or a policy stopped a write.
type Refusal struct {
	Name string
	// Unreachable says that the webhook gave no answer, and Policy that it is a ValidatingAdmissionPolicy.
	Unreachable, Policy bool
}

var refused = regexp.MustCompile(`failed calling webhook "([^"]+)"|admission webhook "([^"]+)" denied|ValidatingAdmissionPolicy '([^']+)'`)

// ReadRefusal finds one in an error's text.
func ReadRefusal(text string) (Refusal, bool) {
	match := refused.FindStringSubmatch(text)
	if match == nil {
		return Refusal{}, false
	}
	return Refusal{Name: match[1] + match[2] + match[3], Unreachable: match[1] != "", Policy: match[3] != ""}, true
}
