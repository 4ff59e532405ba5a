package collect

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/logs"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// The bounds on reading logs. The recent lines come first, and the most are read only if those do not settle the question.
const (
	recentLines = 5_000
	mostLines   = 50_000
	logBytes    = 32 << 20
	logTime     = 10 * time.Second
	maxLogs     = 8
)

// logQuestion is what is wanted of one manager's log.
type logQuestion struct {
	manager           capi.Manager
	suspects, objects sets.Set[capi.Reference]
	// since is when the first of the suspects was deleted.
	since time.Time
}

func (r *reading) readLogs(ctx context.Context) {
	questions := r.logQuestions()
	answers := make([]snapshot.Log, len(questions))
	inParallel(questions, func(i int, q logQuestion) {
		answers[i] = r.answer(ctx, q)
	})
	for i, log := range answers {
		if questions[i].manager.Ready || len(log.Lines.OrEmpty()) > 0 { // A manager that is down has no log to miss.
			r.s.Logs = append(r.s.Logs, log)
		}
	}
}

func (r *reading) answer(ctx context.Context, q logQuestion) snapshot.Log {
	log := snapshot.Log{Manager: q.manager.String()}
	if !q.manager.Ready {
		log.Lines = snapshot.Read(r.readPanics(ctx, q))
	} else if digest, err := r.readLog(ctx, q); err != nil {
		log.Lines = snapshot.Failed[[]snapshot.LogLine](err)
	} else {
		log.Lines, log.Gap = snapshot.Read(digest.Lines()), q.gapIn(digest)
	}
	return log
}

// readPanics looks in the log of the manager's last container, if it has had one. Its other lines are out of date.
func (r *reading) readPanics(ctx context.Context, q logQuestion) []snapshot.LogLine {
	ctx, cancel := context.WithTimeout(ctx, logTime)
	defer cancel()
	pod, err := r.leader(ctx, q.manager)
	if err != nil {
		return nil
	}
	previous, _ := r.tail(ctx, q.manager, pod, recentLines, ofLastContainer)
	digest := logs.NewDigest(q.suspects)
	digest.Read(previous)
	return slices.DeleteFunc(digest.Lines(), func(line snapshot.LogLine) bool { return !capi.TellsOfPanic(line.Text) })
}

// isAnsweredBy reports whether the log has an error about a suspect, which is then the newest word.
func (q logQuestion) isAnsweredBy(digest *logs.Digest) bool {
	return slices.ContainsFunc(digest.Lines(), func(line snapshot.LogLine) bool { return line.Error && q.suspects.Has(line.Object) })
}

func (q logQuestion) gapIn(digest *logs.Digest) string {
	if q.isAnsweredBy(digest) {
		return ""
	}
	return digest.Gap(q.since)
}

func (r *reading) logQuestions() (questions []logQuestion) {
	for _, suspect := range r.suspects {
		m, found := r.graph.Awaited(suspect)
		if !found {
			continue
		}
		i := slices.IndexFunc(questions, func(q logQuestion) bool { return q.manager.Is(m) })
		if i < 0 {
			i = len(questions)
			questions = append(questions, logQuestion{m, sets.New[capi.Reference](), sets.New[capi.Reference](), suspect.Since()})
		}
		if suspect.Since().Before(questions[i].since) {
			questions[i].since = suspect.Since()
		}
		questions[i].suspects.Insert(suspect.Reference())
		for _, o := range append(graph.Where(r.graph.Neighbours(suspect), suspect.SharesProvider), suspect) {
			questions[i].objects.Insert(o.Reference())
		}
	}
	return questions[:min(len(questions), maxLogs)]
}

// readLog goes further back only if the recent lines have no error about a suspect.
func (r *reading) readLog(ctx context.Context, q logQuestion) (*logs.Digest, error) {
	ctx, cancel := context.WithTimeout(ctx, logTime)
	defer cancel()
	pod, err := r.leader(ctx, q.manager)
	if err != nil {
		return nil, err
	}
	recent, err := r.tail(ctx, q.manager, pod, recentLines, ofRunningContainer)
	if err != nil {
		return nil, err
	}
	digest := logs.NewDigest(q.objects)
	digest.Read(recent)
	if q.isAnsweredBy(digest) { // A short answer need not be the whole log: the kubelet counts fragments.
		return digest, nil
	}
	older, _ := r.tail(ctx, q.manager, pod, mostLines, ofRunningContainer) // If the time runs out, what has come still counts.
	digest = logs.NewDigest(q.objects)
	digest.Read(older)
	digest.Read(recent) // The limit on bytes cuts off the newest lines.
	return digest, nil
}

// leader returns the pod that holds the manager's Lease, or else one that runs.
func (r *reading) leader(ctx context.Context, m capi.Manager) (pod string, err error) {
	lease, _ := r.graph.Controllers.LeaseOf(m)
	if m.HasPod(lease.Pod) {
		return lease.Pod, nil
	}
	var leading string
	query := kube.BuiltIn("", "pods")
	query.Namespace = m.Namespace
	query.Selector = labels.SelectorFromSet(m.PodLabels).String()
	err = kube.EachAs(ctx, &r.cluster.Reader, query, func(p *corev1.Pod) {
		if m.HasPod(p.Name) && (pod == "" || p.Status.Phase == corev1.PodRunning) {
			pod = p.Name
		}
		if m.HasPod(p.Name) && lease.Pod != "" && p.Spec.NodeName == lease.Pod { // On the host's network, a pod has its node's name.
			leading = p.Name
		}
	})
	pod = cmp.Or(leading, pod)
	if err == nil && pod == "" {
		err = errors.New("it has no pod")
	}
	return pod, err
}

// The values of a log's parameter "previous".
const (
	ofRunningContainer = "false"
	ofLastContainer    = "true"
)

func (r *reading) tail(ctx context.Context, m capi.Manager, pod string, lines int, previous string) ([]byte, error) {
	stream, err := r.cluster.Discovery.RESTClient().Get().AbsPath("/api/v1").Namespace(m.Namespace).Resource("pods").Name(pod).
		SubResource("log").Param("container", m.Container).Param("timestamps", "true").Param("tailLines", strconv.Itoa(lines)).
		Param("limitBytes", strconv.Itoa(logBytes)).Param("previous", previous).SetHeader("Accept", "*/*").MaxRetries(0).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = stream.Close() }()
	return io.ReadAll(io.LimitReader(stream, logBytes))
}
