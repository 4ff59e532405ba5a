package kube

import (
	"encoding/json"
	"errors"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var errNoList = errors.New("the API server's answer is not a list")

// readList visits the items of a list one by one. Several kinds are read at once, and their whole pages would take more memory than
// all that is kept of them.
func readList(list *json.Decoder, visit func(object []byte) error) (meta metav1.ListMeta, err error) {
	start, err := next(list)
	if err != nil {
		return meta, err
	}
	if start != json.Delim('{') {
		return meta, errNoList
	}
	for {
		key, err := next(list)
		switch {
		case err != nil, key == json.Delim('}'):
			return meta, err
		case key == "items":
			err = readItems(list, visit)
		case key == "metadata":
			err = list.Decode(&meta)
		default:
			err = list.Decode(new(json.RawMessage))
		}
		if err != nil {
			return meta, err
		}
	}
}

func readItems(list *json.Decoder, visit func(object []byte) error) error {
	start, err := next(list)
	if err != nil || start == nil { // An empty list may be null.
		return err
	}
	if start != json.Delim('[') {
		return errNoList
	}
	for list.More() {
		var item json.RawMessage
		if err := list.Decode(&item); err != nil {
			return err
		}
		if err := visit(item); err != nil {
			return err
		}
	}
	_, err = next(list)
	return err
}

// next reads a token that must be there, so that an answer which was cut never passes for a short list.
func next(list *json.Decoder) (json.Token, error) {
	token, err := list.Token()
	if errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	}
	return token, err
}
