package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/topology-guard/topology-guard/internal/text"
)

func (r *run) readFiles(ctx context.Context, files []string) (failures error) {
	for _, file := range files {
		log := openLog(ctx, file)
		found, err := r.read(log)
		_ = log.Close() // Closing only ends the copying.
		switch {
		case ctx.Err() != nil && file == "-": // That is how kubectl logs --follow ends.
			return failures
		case ctx.Err() != nil:
			return errors.Join(failures, fmt.Errorf("interrupted in %s, so the answer is incomplete", file))
		case errors.Is(err, fs.ErrNotExist):
			failures = errors.Join(failures, err)
		case err != nil:
			failures = errors.Join(failures, fmt.Errorf("%s: %w", file, err))
		case log.size == 0 && file == "-":
			failures = errors.Join(failures, errors.New("standard input is empty; to read the pods' logs, pass --from-pods"))
		case found == 0 && log.size > 0:
			if file == "-" {
				file = "standard input"
			}
			r.cmd.PrintErrln("warning:", text.Safe(file),
				"is not empty, but no audit record was found in it. They are on the standard output of topology-guard's pods.")
		}
	}
	return failures
}

// logFile is a file whose reads end at Ctrl-C, even while the file blocks.
type logFile struct {
	*io.PipeReader
	size int
}

func (f *logFile) Read(p []byte) (int, error) {
	n, err := f.PipeReader.Read(p)
	f.size += n
	return n, err
}

func openLog(ctx context.Context, name string) *logFile {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { _ = writer.Close() })
	go func() {
		file, err := os.Stdin, error(nil)
		if name != "-" {
			if file, err = os.Open(name); err == nil {
				defer func() { _ = file.Close() }()
			}
		}
		if err == nil {
			_, err = io.CopyBuffer(writer, struct{ io.Reader }{file}, make([]byte, 1<<20)) // The wrapper makes it use the buffer.
		}
		writer.CloseWithError(err)
	}()
	return &logFile{PipeReader: reader}
}
