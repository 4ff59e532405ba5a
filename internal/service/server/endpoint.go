package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/internal/service/telemetry"
)

const (
	// MaxReview fits any stored object: two copies of etcd's 1.5 MiB, with every byte escaped to six.
	MaxReview = 20 << 20
	// ordinaryReview is the size that nearly all reviews stay within.
	ordinaryReview = 48 << 10
	// ioTimeout bounds each of: the wait for a budget, reading the body, and writing the answer.
	ioTimeout = 5 * time.Second
)

// transport reads reviews and writes answers. It stands in for admission.Webhook, which sets no deadline, has no
// bound on memory, and turns a panic into a denial whatever the failurePolicy.
type transport struct {
	errors  *telemetry.Errors
	budgets []budget
	turns   *semaphore.Weighted
	pace    pace
}

// budget is the memory that the reviews up to one size share. Each size has its own, so that none waits behind larger ones.
type budget struct {
	upTo  int64
	bytes *semaphore.Weighted
}

// newBudgets leaves room for some 2,000 ordinary reviews at once, which are of 10 KB.
func newBudgets() []budget {
	return []budget{
		{ordinaryReview, semaphore.NewWeighted(MaxReview)},
		{256 << 10, semaphore.NewWeighted(MaxReview / 2)},
		{MaxReview, semaphore.NewWeighted(MaxReview)},
	}
}

// entry is the handler behind one webhook.
type entry struct {
	admission.Handler
	mayDeny bool
	// queuesFor is how long it waits for a turn. It is zero for a handler that reads nothing from the API server.
	queuesFor time.Duration
}

// readersAtOnce is enough to keep the API server busy.
const readersAtOnce = 16

// takeTurn keeps a burst of deletes from holding hundreds of reviews and reads in memory at once. One that has waited its time goes
// ahead all the same, since those before it may be stuck on one kind that hangs.
func (t *transport) takeTurn(e entry) (done func()) {
	ctx, cancel := context.WithTimeout(context.Background(), e.queuesFor)
	defer cancel()
	if t.turns.Acquire(ctx, 1) != nil {
		return func() {}
	}
	return func() { t.turns.Release(1) }
}

// endpoint serves the handler that route picks. A review that cannot be read gets an HTTP error, which leaves the outcome to the
// webhook's failurePolicy.
func (t *transport) endpoint(component telemetry.Component, route func(*http.Request) (entry, bool)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn := http.NewResponseController(w)
		refuse := func(status int, err error) {
			t.errors.Report(component, err, "path", r.URL.Path)
			_ = conn.SetReadDeadline(time.Now()) // Do not wait for the rest of the body.
			w.Header().Set("Connection", "close")
			http.Error(w, "topology-guard: "+err.Error(), status)
		}
		e, ok := route(r)
		if !ok {
			refuse(http.StatusNotFound, fmt.Errorf("this replica does not serve %q; a rollout may be under way", r.URL.Path))
			return
		}
		if e.queuesFor > 0 {
			defer t.takeTurn(e)()
		}
		release, status, err := t.reserve(r)
		if err != nil {
			refuse(status, err)
			return
		}
		defer release()
		_ = conn.SetReadDeadline(time.Now().Add(ioTimeout))
		req, status, err := read(r)
		if err != nil {
			refuse(status, err)
			return
		}

		// A decision is logged even if its caller has stopped waiting.
		resp := e.answer(context.WithoutCancel(r.Context()), req)
		if resp.Result.Code >= http.StatusInternalServerError {
			t.errors.Report(component, errors.New(resp.Result.Message), "requestUID", req.UID, "user", req.UserInfo.Username,
				"resource", req.Resource.Resource, "namespace", req.Namespace, "name", req.Name)
		}
		if !t.pace.keeps(time.Now()) {
			w.Header().Set("Connection", "close")
		}
		w.Header().Set("Content-Type", "application/json")
		_ = conn.SetWriteDeadline(time.Now().Add(ioTimeout))
		answer := admissionv1.AdmissionReview{Response: &resp.AdmissionResponse}
		answer.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind("AdmissionReview"))
		if err := review.Encode(w, &answer); err != nil {
			t.errors.Report(component, err, "requestUID", req.UID)
		}
	})
}

// reserve waits until there is memory for the request's body.
func (t *transport) reserve(r *http.Request) (release func(), status int, err error) {
	size := r.ContentLength
	switch {
	case r.Method != http.MethodPost:
		return nil, http.StatusMethodNotAllowed, errors.New("a review must be sent by POST")
	case size > MaxReview:
		return nil, http.StatusRequestEntityTooLarge, errTooLarge
	case size < 0:
		size = MaxReview
	}
	room := t.budgets[slices.IndexFunc(t.budgets, func(b budget) bool { return size <= b.upTo })].bytes
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), ioTimeout)
	defer cancel()
	if room.Acquire(ctx, size) != nil {
		return nil, http.StatusServiceUnavailable, errors.New("too many reviews of this size at once")
	}
	return func() { room.Release(size) }, 0, nil
}

var errTooLarge = fmt.Errorf("the review is over the limit of %d MiB", MaxReview>>20)

// bodies has the buffers of ordinary reviews, which would otherwise be over a quarter of all that a call allocates.
var bodies = sync.Pool{New: func() any { return new([]byte) }}

// read returns a request that shares no memory with the body.
func read(r *http.Request) (req admission.Request, status int, err error) {
	var body []byte
	if size := int(r.ContentLength); size >= 0 {
		buffer := new([]byte)
		if size <= ordinaryReview {
			buffer = bodies.Get().(*[]byte)
			defer bodies.Put(buffer)
		}
		*buffer = slices.Grow(*buffer, size)
		body = (*buffer)[:size]
		_, err = io.ReadFull(r.Body, body)
	} else {
		body, err = io.ReadAll(io.LimitReader(r.Body, MaxReview+1))
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return req, http.StatusRequestTimeout, fmt.Errorf("the review did not arrive within %s", ioTimeout)
	case err != nil:
		return req, http.StatusBadRequest, fmt.Errorf("reading the review: %w", err)
	case len(body) > MaxReview:
		return req, http.StatusRequestEntityTooLarge, errTooLarge
	case len(body) == 0:
		return req, http.StatusBadRequest, errors.New("the review is empty")
	}
	if err := review.Decode(body, &req.AdmissionRequest); err != nil {
		return req, http.StatusBadRequest, fmt.Errorf("the review is malformed: %w", err)
	}
	if req.UID == "" {
		return req, http.StatusBadRequest, errors.New("the review has no request.uid")
	}
	return req, 0, nil
}

func (e entry) answer(ctx context.Context, req admission.Request) (resp admission.Response) {
	defer func() {
		var err error
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		} else {
			err = resp.Complete(req)
		}
		if err != nil {
			resp = review.Failed(!e.mayDeny, err)
			resp.UID = req.UID
		}
	}()
	return e.Handle(ctx, req)
}
