package snapshot

import (
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/topology-guard/topology-guard/internal/text"
)

// Source is something that was read, or that could not be. The zero value was never asked for.
type Source[T any] struct{ stored stored[T] }

type stored[T any] struct {
	Read    bool     `json:"read,omitempty"`
	Value   T        `json:"value,omitzero"`
	Failure *Failure `json:"notRead,omitempty"`
}

// Failure says why a source was not read.
type Failure struct {
	Error     string `json:"error"`
	Forbidden bool   `json:"forbidden,omitempty"`
}

// Read returns a source that was read.
func Read[T any](value T) Source[T] { return Source[T]{stored[T]{Read: true, Value: value}} }

// Failed returns a source that could not be read.
func Failed[T any](err error) Source[T] {
	return Source[T]{stored[T]{Failure: &Failure{Error: text.Line(text.Mask(err.Error()), 400), Forbidden: apierrors.IsForbidden(err)}}}
}

// From takes the results of a read. Half an answer counts as none.
func From[T any](value T, err error) Source[T] {
	if err != nil {
		return Failed[T](err)
	}
	return Read(value)
}

// Get returns the value, and whether it was read. Only then does its lack of something mean anything.
func (s Source[T]) Get() (value T, read bool) { return s.stored.Value, s.stored.Read }

// WasRead is the second result of Get.
func (s Source[T]) WasRead() bool { return s.stored.Read }

// OrEmpty returns the value, read or not. It is for a caller that concludes something from what is there, and nothing from what is
// not.
func (s Source[T]) OrEmpty() T { return s.stored.Value }

// Failure is nil unless the source was asked for in vain.
func (s Source[T]) Failure() *Failure { return s.stored.Failure }

// MarshalJSON implements json.Marshaler.
func (s Source[T]) MarshalJSON() ([]byte, error) { return json.Marshal(s.stored) }

// UnmarshalJSON implements json.Unmarshaler.
func (s *Source[T]) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &s.stored) }
