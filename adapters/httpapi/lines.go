package httpapi

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

var errLongLine = errors.New("line too long")

// A lineReader splits a stream into lines. Unlike a [bufio.Scanner], it goes on
// after a line that is too long, and never passes off a broken line as whole.
type lineReader struct {
	source *bufio.Reader
	limit  int
	// hold is asked for the memory of a line that outgrows the buffer, and give returns it.
	hold func(int) error
	give func(int64)
}

// next returns a line that is valid until the next call, or [io.EOF].
func (l *lineReader) next() ([]byte, error) {
	var long []byte
	defer func() { l.give(int64(len(long))) }()
	for size := 0; ; {
		part, err := l.source.ReadSlice('\n')
		whole := err == nil || errors.Is(err, io.EOF) && size+len(part) > 0
		if !whole && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
		part = bytes.TrimSuffix(part, []byte("\n"))
		switch size += len(part); {
		case size > l.limit && whole:
			return nil, errLongLine
		case size > l.limit:
			continue
		case whole && long == nil:
			return part, nil
		}
		if err := l.hold(len(part)); err != nil {
			return nil, err
		}
		if long = append(long, part...); whole {
			return long, nil
		}
	}
}

// ready reports whether next can return without waiting for the client.
func (l *lineReader) ready() bool {
	buffered, _ := l.source.Peek(l.source.Buffered())
	return bytes.IndexByte(buffered, '\n') >= 0
}
