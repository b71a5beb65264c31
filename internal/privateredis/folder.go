package privateredis

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/shaper/shaper/internal/sleep"
)

const (
	socketName = "redis.sock"
	// maxSocketPath is the bound of macOS, the lowest among the systems we run on.
	maxSocketPath = 103
	// lockPatience lets the Redis of a killed daemon finish dying.
	lockPatience = 2 * time.Second
)

// A folder is a locked data folder.
type folder struct {
	path string
	// store holds Redis's files. Only its owner may enter, whoever may read path.
	store string
	lock  *os.File
	// socket is a path to the socket that is short enough to dial.
	socket string
	// detour, if set, is the temporary folder that socket leads through.
	detour string
}

func openFolder(ctx context.Context, dir string) (*folder, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	f := &folder{path: dir, store: filepath.Join(dir, "store"), socket: filepath.Join(dir, socketName)}
	if err := os.MkdirAll(f.store, 0o700); err != nil {
		return nil, fmt.Errorf("data folder: %w", err)
	}
	if f.lock, err = os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return nil, fmt.Errorf("data folder: %w", err)
	}
	if err = f.acquire(ctx); err == nil && len(f.socket) > maxSocketPath {
		err = f.shortenSocket()
	}
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *folder) acquire(ctx context.Context) error {
	for deadline := time.Now().Add(lockPatience); time.Now().Before(deadline); {
		err := syscall.Flock(int(f.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return os.NewSyscallError("lock "+f.path, err)
		}
		if !sleep.For(ctx, 20*time.Millisecond) {
			return ctx.Err()
		}
	}
	return fmt.Errorf("another shaperd is using the data folder %s; give this one its own --data-dir, or give both one --redis", f.path)
}

// shortenSocket reaches the socket by a link. Redis itself binds a relative path.
func (f *folder) shortenSocket() (err error) {
	if f.detour, err = os.MkdirTemp("/tmp", "shaper-"); err != nil { // TMPDIR may be too long as well
		return err
	}
	link := filepath.Join(f.detour, socketName)
	err = os.Symlink(f.socket, link)
	f.socket = link
	return err
}

func (f *folder) close() {
	if f.detour != "" {
		_ = os.RemoveAll(f.detour)
	}
	_ = f.lock.Close()
}

func (f *folder) logPath() string { return filepath.Join(f.store, "redis.log") }

// lastWords returns the end of Redis's log.
func (f *folder) lastWords() string {
	log, _ := os.ReadFile(f.logPath())
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return strings.Join(lines[max(0, len(lines)-3):], "\n")
}
