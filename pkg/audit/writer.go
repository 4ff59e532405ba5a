package audit

import (
	"io"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/topology-guard/topology-guard/internal/text"
)

// Writer writes one line for each record. It is safe for concurrent use.
type Writer struct {
	core zapcore.Core
}

// NewWriter returns a Writer that neither buffers nor samples, so a line is out before its decision takes effect.
func NewWriter(out io.Writer) *Writer {
	// The logger's name comes first, so that a line that was cut short can still be recognised.
	encoder := zapcore.NewJSONEncoder(zapcore.EncoderConfig{NameKey: "logger", EncodeTime: zapcore.RFC3339NanoTimeEncoder})
	return &Writer{core: zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(text.JSONWriter{To: out})), zapcore.DebugLevel)}
}

// Write writes the record, with the current time if it has none.
func (w *Writer) Write(r Record) error {
	if r.Time.IsZero() {
		r.Time = time.Now()
	}
	// The core is used directly because a zap.Logger does not return write errors.
	return w.core.Write(zapcore.Entry{LoggerName: loggerName}, []zapcore.Field{
		zap.Time("ts", r.Time.UTC()),
		zap.String("decision", string(r.Decision)),
		zap.String("reason", string(r.Reason)),
		zap.Bool("enforced", r.Enforced),
		zap.Bool("dryRun", r.DryRun),
		zap.String("rule", r.Rule),
		zap.String("operation", r.Operation),
		zap.String("group", r.Group),
		zap.String("version", r.Version),
		zap.String("kind", r.Kind),
		zap.String("resource", r.Resource),
		zap.String("namespace", r.Namespace),
		zap.String("name", r.Name),
		zap.String("uid", string(r.UID)),
		zap.Strings("finalizers", r.Finalizers),
		zap.String("user", r.User),
		zap.String("fieldManager", r.FieldManager),
		zap.String("requestUID", string(r.RequestUID)),
		zap.String("note", r.Note),
		optional("providerIDs", r.ProviderIDs),
		optional("mayRemain", r.MayRemain),
		optional("neededBy", r.NeededBy),
		ifTrue("tool", r.Tool),
	})
}

func ifTrue(key string, value bool) zapcore.Field {
	if !value {
		return zap.Skip()
	}
	return zap.Bool(key, value)
}

func optional(key string, values []string) zapcore.Field {
	if len(values) == 0 {
		return zap.Skip()
	}
	return zap.Strings(key, values)
}
