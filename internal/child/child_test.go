package child_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/shaper/shaper/internal/child"
)

// The test runs itself as the parent. The child shares the parent's standard
// output, which therefore ends only when both are gone.
func TestChildEndsWithAKilledParent(t *testing.T) {
	if os.Getenv("BE_THE_PARENT") != "" {
		cmd := exec.Command("sleep", "600")
		cmd.Stdout = os.Stdout
		process, err := child.Start(cmd)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = os.Stdout.WriteString("started\n")
		t.Fatal(process.Wait())
	}

	output, input, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	_ = output.SetReadDeadline(time.Now().Add(time.Minute))
	cmd := exec.Command(os.Args[0], "-test.run="+t.Name())
	cmd.Env, cmd.Stdout = append(os.Environ(), "BE_THE_PARENT=1"), input
	parent, err := child.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer parent.Kill()
	_ = input.Close()

	lines := bufio.NewReader(output)
	if line, err := lines.ReadString('\n'); line != "started\n" {
		t.Fatalf("the parent said %q, %v", line, err)
	}
	parent.Kill()
	if _, err := io.ReadAll(lines); err != nil {
		t.Errorf("the child lives on: %v", err)
	}
}
