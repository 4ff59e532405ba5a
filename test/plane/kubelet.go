package plane

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ServeLog is ServePodLog for a manager that SetManager made.
func (p *Plane) ServeLog(prefix, pod string, log func() string) error {
	return p.ServePodLog(metav1.ObjectMeta{Namespace: prefix + "-system", Name: pod, Labels: map[string]string{"app": prefix}}, "manager", log)
}

// ServePodLog stores a running pod on a Node of its own. That Node's kubelet answers the API server's requests for the pod's
// log, and no other.
func (p *Plane) ServePodLog(meta metav1.ObjectMeta, container string, log func() string) error {
	pod := meta.Name
	kubelet := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != path.Join("/containerLogs", meta.Namespace, pod, container) {
			http.NotFound(w, r)
			return
		}
		writeLog(w, r, log())
	}))
	p.onStop(kubelet.Close)
	address := kubelet.Listener.Addr().(*net.TCPAddr)
	p.LetDial(address.String())

	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node-" + pod}}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: loopback}}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(address.Port)
	stored := &corev1.Pod{
		ObjectMeta: meta,
		Spec:       corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{{Name: container, Image: container}}},
	}
	ctx := context.Background()
	running := fmt.Appendf(nil, `{"status":{"containerStatuses":[{"name":%q,"state":{"running":{}}}]}}`, container)
	return errors.Join(p.Create(ctx, node), client.IgnoreAlreadyExists(p.Create(ctx, stored)),
		p.Status().Patch(ctx, stored, client.RawPatch(types.MergePatchType, running)))
}

// writeLog honours tailLines and timestamps. A line's time is that of the last klog header, or else the present.
func writeLog(w http.ResponseWriter, r *http.Request, log string) {
	if lines, err := strconv.Atoi(r.URL.Query().Get("tailLines")); err == nil {
		log = tail(log, lines)
	}
	out := bufio.NewWriterSize(w, 1<<16)
	defer func() { _ = out.Flush() }()
	stamped, at := r.URL.Query().Get("timestamps") == "true", time.Now()
	for line := range strings.Lines(log) {
		if written, ok := klogTime(line); ok {
			at = written
		}
		if stamped {
			_, _ = out.WriteString(at.UTC().Format(time.RFC3339Nano) + " ")
		}
		if _, err := out.WriteString(line); err != nil {
			return
		}
	}
}

func tail(log string, lines int) string {
	start := len(log) - 1
	for ; lines > 0 && start > 0; lines-- {
		start = strings.LastIndexByte(log[:start], '\n')
	}
	return log[start+1:]
}

// KlogTime is the layout of the time in a klog header, which follows the severity's letter.
const KlogTime = "0102 15:04:05.000000"

func klogTime(line string) (time.Time, bool) {
	if len(line) <= len(KlogTime) {
		return time.Time{}, false
	}
	at, err := time.ParseInLocation(KlogTime, line[1:1+len(KlogTime)], time.Local)
	return at.AddDate(time.Now().Year(), 0, 0), err == nil
}
