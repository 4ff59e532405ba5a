package audit

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/text"
)

const container = "webhook"

// readPods reads the log of each replica, and of its previous container.
func (r *run) readPods(ctx context.Context, conn *connection.Flags) (failures error) {
	c, _, err := conn.Connect()
	if err != nil {
		return fmt.Errorf("%w; or name a log file, or pipe one in", err)
	}
	deployment, err := r.findDeployment(ctx, c, conn.Installation)
	if err != nil {
		return err
	}
	config := rest.CopyConfig(c.Config)
	config.Timeout = 0 // A long log takes longer.
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	pods := &corev1.PodList{}
	replicas := client.MatchingLabels(deployment.Spec.Selector.MatchLabels)
	if err := c.List(ctx, pods, client.InNamespace(deployment.Namespace), replicas); err != nil {
		return err
	}
	if len(pods.Items) == 0 {
		return fmt.Errorf("there is no pod of Deployment %s, and a log goes with its pod", client.ObjectKeyFromObject(deployment))
	}
	r.tally.Managers = managerUsers(ctx, c)
	for _, pod := range pods.Items {
		var start time.Time
		for _, previous := range containers(pod) {
			options := &corev1.PodLogOptions{Container: container, Previous: previous, Timestamps: true}
			request := core.Pods(pod.Namespace).GetLogs(pod.Name, options)
			first, err := r.readLog(ctx, request, c.Config.Timeout)
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("could not read a log of pod %s: %w", pod.Name, err))
			}
			start = cmp.Or(start, first)
		}
		if start.IsZero() {
			r.note("pod %s has no log", pod.Name)
		} else {
			age := text.Age(time.Since(start))
			r.note("the log of pod %s reaches back to %s (%s)", pod.Name, start.UTC().Format(time.RFC3339), age)
		}
	}
	r.note("what is older, or went to a pod that is gone, is only in your log store")
	return failures
}

func (r *run) findDeployment(ctx context.Context, c *kube.Cluster, name string) (*appsv1.Deployment, error) {
	installed, err := c.Installation(ctx, name)
	if installed != nil { // Its rules are not needed.
		deployment := &appsv1.Deployment{}
		return deployment, c.Get(ctx, installed.Key, deployment)
	}
	if deployment := c.SwitchedOff(ctx, name, err); deployment != nil {
		r.note("the webhooks are switched off, so nothing has been logged since then")
		return deployment, nil
	}
	return nil, fmt.Errorf("%w; or name a log file, or pipe one in", err)
}

// managerUsers returns the user names of the managers of Cluster API and its providers. If the managers cannot be read, it returns
// none, and each user gets a line of the table.
func managerUsers(ctx context.Context, c *kube.Cluster) sets.Set[string] {
	users := sets.New[string]()
	found, _ := c.Managers(ctx)
	for _, manager := range found {
		users.Insert(manager.User())
	}
	return users
}

// containers returns an item for each log that the pod has: true for the previous container's, which comes first.
func containers(pod corev1.Pod) (previous []bool) {
	for _, status := range pod.Status.ContainerStatuses {
		// While a container waits to start again, both requests give the one that ended.
		if status.Name == container && status.LastTerminationState.Terminated != nil {
			previous = append(previous, true)
		}
		if status.Name == container && status.State.Waiting == nil {
			previous = append(previous, false)
		}
	}
	return previous
}

// readLog takes in one container's log, and returns the time of its first line. It gives up on a node that stays silent.
func (r *run) readLog(ctx context.Context, request *rest.Request, patience time.Duration) (first time.Time, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(patience, cancel)
	defer silence.Stop()
	stream, err := request.Stream(ctx)
	if err != nil {
		return first, err
	}
	defer func() { _ = stream.Close() }()
	log := bufio.NewReader(io.TeeReader(stream, heartbeat{silence, patience}))
	head, _ := log.Peek(len(time.RFC3339Nano) + 1) // An error comes again with the read.
	stamp, _, _ := strings.Cut(string(head), " ")
	first, _ = time.Parse(time.RFC3339, stamp) // An empty log has no time.
	_, err = r.read(log)
	return first, err
}

// heartbeat puts a timer off whenever something is written to it.
type heartbeat struct {
	timer    *time.Timer
	patience time.Duration
}

func (h heartbeat) Write(p []byte) (int, error) {
	h.timer.Reset(h.patience)
	return len(p), nil
}
