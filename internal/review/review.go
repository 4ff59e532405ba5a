// Package review turns an admission request into a policy request, and a verdict into a record and a response.
package review

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// Review is one create or update under one rule.
type Review struct {
	// Rule is as it applies to the request's resource.
	Rule      *policy.Rule
	Admission *admission.Request
	policy.Request
}

// Resource returns the request's resource, with no version.
func Resource(req *admission.Request) schema.GroupResource {
	return schema.GroupResource{Group: req.Resource.Group, Resource: req.Resource.Resource}
}

// New decodes a request that was sent for the rule.
func New(rule *policy.Rule, req *admission.Request) (*Review, error) {
	bound := rule.For(Resource(req))
	if bound == nil {
		return nil, fmt.Errorf("rule %q covers %s in %q, not resource %q in group %q",
			rule.Name, rule.Resource, rule.APIGroups(), req.Resource.Resource, req.Resource.Group)
	}
	r := &Review{Rule: bound, Admission: req, Request: policy.Request{User: req.UserInfo.Username}}
	var err error
	switch req.Operation {
	case admissionv1.Create:
	case admissionv1.Update:
		if r.Old, err = Metadata(req.OldObject); err != nil {
			return nil, fmt.Errorf("oldObject: %w", err)
		}
	default:
		return nil, fmt.Errorf("operation %q is neither a create nor an update", req.Operation)
	}
	if r.New, err = Metadata(req.Object); err != nil {
		return nil, fmt.Errorf("object: %w", err)
	}
	if r.Old != nil && Resource(req) == capi.Clusters {
		removed := slices.DeleteFunc(bound.Protected(r.Old), func(name string) bool { return slices.Contains(r.New.Finalizers, name) })
		r.Deliberate = MayMeanToDetach(Resource(req), r.User, removed) && r.isBareStrip()
	}
	return r, nil
}

// Object is the stored object, or in a create the new one.
func (r *Review) Object() *metav1.ObjectMeta { return cmp.Or(r.Old, r.New) }

// Repairs returns the verdicts that change the object, in order: an injection may follow a restore.
func (r *Review) Repairs() []policy.Verdict {
	var repairs []policy.Verdict
	req := r.Request
	req.New = new(*r.New)
	for v := r.Rule.Decide(req); v.Repaired != nil; v = r.Rule.Decide(req) {
		repairs = append(repairs, v)
		req.New.Finalizers = v.Repaired
	}
	return repairs
}

// AfterRepairs returns the verdict on what is left of the request when its Repairs have been made.
func (r *Review) AfterRepairs() policy.Verdict {
	req := r.Request
	req.New = new(*r.New)
	for _, v := range r.Repairs() {
		req.New.Finalizers = v.Repaired
	}
	return r.Rule.Decide(req)
}

// Report records the verdict, and notes it in the response for the API server's audit log and for the client.
func (r *Review) Report(to audit.Recorder, v policy.Verdict, resp *admission.Response) {
	record := r.Record(v)
	to.Record(record)
	Annotate(resp, record)
	resp.Warnings = append(resp.Warnings, r.warnings(v)...)
}

// Annotate notes the first decision of a request for the API server's audit log.
func Annotate(resp *admission.Response, record audit.Record) {
	if resp.AuditAnnotations != nil {
		return
	}
	resp.AuditAnnotations = map[string]string{"decision": string(record.Decision), "reason": string(record.Reason)}
	if !record.Enforced {
		resp.AuditAnnotations["enforced"] = "false"
	}
}

// Record describes the verdict for the audit log.
func (r *Review) Record(v policy.Verdict) audit.Record {
	record := NewRecord(r.Admission, r.Object())
	record.Decision, record.Reason, record.Finalizers, record.Note = v.Decision, v.Reason, v.Finalizers, v.Note
	record.Rule, record.Enforced = r.Rule.Name, r.Rule.Mode != policy.ModeAudit
	record.ProviderIDs, record.MayRemain = r.leftBehind(v)
	record.Tool = v.Tool
	return record
}

// Stored reads the request's old object, whose metadata is given, into the model. Of a Secret it takes only that metadata.
func Stored(req *admission.Request, meta *metav1.ObjectMeta) (*capi.Object, error) {
	t := capi.Type{
		Group: req.Resource.Group, Version: req.Resource.Version, Resource: req.Resource.Resource, Kind: req.Kind.Kind,
		Namespaced: meta.Namespace != "", Role: capi.Own,
	}
	if t.IsSecret() {
		return new(capi.NewObject(&capi.SecretType, new(capi.FromMeta(meta)))), nil
	}
	if t.IsContainer() {
		t.Role = capi.Asked
	}
	record, err := capi.Decode(t, req.OldObject.Raw)
	return new(capi.NewObject(&t, &record)), err
}

// leftBehind returns the IDs of what a terminating object stands for at its provider, or with no ID what to look for there. An
// object that is being moved leaves nothing behind, as the target cluster has it.
func (r *Review) leftBehind(v policy.Verdict) (ids, mayRemain []string) {
	if !r.terminating() || metav1.HasAnnotation(*r.Old, capi.MoveAnnotation) {
		return nil, nil
	}
	stored, err := Stored(r.Admission, r.Old)
	if err != nil { // Its metadata was read, and all else may have any shape.
		return nil, nil
	}
	ids = capi.IDs(stored.StandsFor())
	if v.Note != "" {
		ids = append(ids, statedOrphans(r.New)...)
	}
	isNoProviders := stored.IsGuessed() && !capi.IsInDomain(stored.Group) // A rule may be on any kind.
	if len(ids) > 0 || isNoProviders {
		return ids, nil
	}
	return nil, capi.DescribeAll(stored.Unidentified())
}

// NewRecord fills in who asked for what. The name comes from the object: a collection delete's request has none.
func NewRecord(req *admission.Request, obj *metav1.ObjectMeta) audit.Record {
	var options struct {
		FieldManager string `json:"fieldManager"`
	}
	_ = json.Unmarshal(req.Options.Raw, &options) // The options are optional, and only add detail.
	record := audit.Record{
		Operation: string(req.Operation), DryRun: req.DryRun != nil && *req.DryRun,
		Group: req.Resource.Group, Version: req.Resource.Version, Resource: req.Resource.Resource, Kind: req.Kind.Kind,
		Namespace: obj.Namespace, Name: obj.Name, UID: obj.UID,
		User: req.UserInfo.Username, FieldManager: options.FieldManager, RequestUID: req.UID,
	}
	if record.Name == "" {
		record.Name = obj.GenerateName
	}
	return record
}

// Failed is the response of a handler that could not do its work. The server counts it by its code.
func Failed(allow bool, err error) admission.Response {
	resp := admission.Errored(http.StatusInternalServerError, fmt.Errorf("topology-guard: %w", err))
	resp.Allowed = allow
	return resp
}

// ByHand reports whether a record is of a person or a tool, and so of no controller's cleanup.
func ByHand(r audit.Record) bool {
	isReleaser := r.Reason == policy.ReasonReleaser || r.Reason == policy.ReasonReleaserDrop
	isPerson := r.User != "" && !users.IsServiceAccount(r.User) && !isReleaser
	return isPerson || r.Tool
}
