package kube

import (
	"errors"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
)

var errNoList = errors.New("the API server's answer is not a list")

// readList visits the items of a list one by one. Several kinds are read at once, and their whole pages would take more memory than
// all that is kept of them. An answer that was cut never passes for a short list.
func readList(body io.Reader, visit func(object []byte) error) (metav1.ListMeta, error) {
	var list struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    visitor         `json:"items"`
	}
	list.Items.visit = visit
	err := json.UnmarshalRead(body, &list, capi.Lenient)
	if list.Items.failure != nil { // The decoder would wrap it in words about JSON.
		return list.Metadata, list.Items.failure
	}
	if err == nil && list.Items.visit == nil { // A bare null has zeroed it.
		err = errNoList
	}
	return list.Metadata, err
}

type visitor struct {
	visit   func(object []byte) error
	failure error
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (v *visitor) UnmarshalJSONFrom(items *jsontext.Decoder) error {
	start, err := items.ReadToken()
	if err != nil || start.Kind() == 'n' { // An empty list may be null.
		return err
	}
	if start.Kind() != '[' {
		return errNoList
	}
	for items.PeekKind() != ']' {
		item, err := items.ReadValue()
		if err != nil {
			return err
		}
		if v.failure = v.visit(item.Clone()); v.failure != nil {
			return v.failure
		}
	}
	_, err = items.ReadToken()
	return err
}
