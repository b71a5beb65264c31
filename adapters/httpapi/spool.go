package httpapi

import (
	"iter"
	"sync"
	"sync/atomic"
)

// A spool carries bytes from a sender who must never block to a receiver who may.
type spool struct {
	// unread counts the bytes that the receiver has not finished with.
	unread atomic.Int64

	mu     sync.Mutex
	blocks [][]byte
	filled chan struct{}
}

func newSpool() *spool { return &spool{filled: make(chan struct{}, 1)} }

func (s *spool) send(block []byte) {
	s.unread.Add(int64(len(block)))
	s.mu.Lock()
	s.blocks = append(s.blocks, block)
	s.mu.Unlock()
	select {
	case s.filled <- struct{}{}:
	default:
	}
}

func (s *spool) close() { close(s.filled) }

// receive yields each block, in order, until the spool is closed and empty.
func (s *spool) receive() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for range s.filled {
			s.mu.Lock()
			blocks := s.blocks
			s.blocks = nil
			s.mu.Unlock()
			for i, block := range blocks {
				if !yield(block) {
					return
				}
				blocks[i] = nil
				s.unread.Add(-int64(len(block)))
			}
		}
	}
}
