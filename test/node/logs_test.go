//go:build node

package node

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/topology-guard/topology-guard/pkg/audit"
)

var replicas = metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=webhook"}

// shipper follows the log of every replica, as a log goes with its pod.
type shipper struct {
	t    *testing.T
	pods corev1client.PodInterface

	mu sync.Mutex
	// ended has a nil log for a pod that is still being followed.
	ended map[string][]byte
}

func startShipper(t *testing.T, pods corev1client.PodInterface) *shipper {
	s := &shipper{t: t, pods: pods, ended: map[string][]byte{}}
	go wait.UntilWithContext(t.Context(), s.follow, 500*time.Millisecond)
	return s
}

func (s *shipper) follow(ctx context.Context) {
	list, err := s.pods.List(ctx, replicas)
	if err != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, pod := range list.Items {
		if _, known := s.ended[pod.Name]; known || pod.Status.Phase != corev1.PodRunning {
			continue
		}
		stream, err := s.pods.GetLogs(pod.Name, &corev1.PodLogOptions{Follow: true}).Stream(ctx)
		if err != nil {
			continue
		}
		s.ended[pod.Name] = nil
		go func() {
			log, _ := io.ReadAll(stream) // What is cut off shows as missing audit lines.
			_ = stream.Close()
			s.mu.Lock()
			defer s.mu.Unlock()
			s.ended[pod.Name] = log
		}()
	}
}

// records returns those of every replica that there has been.
func (s *shipper) records() (records []audit.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, log := range s.ended {
		if log == nil {
			var err error
			log, err = s.pods.GetLogs(name, &corev1.PodLogOptions{}).DoRaw(ctx)
			require.NoError(s.t, err)
		}
		for reader := audit.NewReader(bytes.NewReader(log)); ; {
			record, err := reader.Read()
			if errors.Is(err, io.EOF) {
				break
			}
			require.NoError(s.t, err)
			records = append(records, record)
		}
	}
	return records
}
