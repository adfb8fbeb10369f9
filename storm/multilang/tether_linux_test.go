package multilang_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/tine/tine/storm/multilang"
)

func init() {
	roles["sleeper"] = func([]string) { forever() }
	// It emits its pid and its child's. Neither looks at its input again.
	roles["parent"] = func([]string) {
		p, _ := greet()
		m := p.next()
		sleeper := exec.Command(as().Args[0], "as", "sleeper")
		sleeper.Stdout = os.Stdout
		sleeper.Stderr = os.Stderr
		check(sleeper.Start())
		p.emit(m, fmt.Sprint(os.Getpid()))
		p.emit(m, fmt.Sprint(sleeper.Process.Pid))
		p.ack(m)
		forever()
	}
	roles["worker"] = func([]string) {
		f := must(multilang.Function[int, int](as("parent"))(context.Background()))
		pids := must(f.CallChunk(context.Background(), []int{0}))[0]
		fmt.Println(pids[0], pids[1])
		forever()
	}
}

func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

// wantKilledBy wants a subprocess and its child to live until end is called, and no longer.
func wantKilledBy(t *testing.T, pids []int, end func() error) {
	t.Helper()
	if !alive(pids[0]) || !alive(pids[1]) {
		t.Fatalf("%v are not both alive", pids)
	}
	for _, pid := range pids {
		process := must(os.FindProcess(pid))
		t.Cleanup(func() { _ = process.Kill() })
	}
	check(end())
	eventually(t, "both were gone", func() bool { return !alive(pids[0]) && !alive(pids[1]) })
}

func TestNothingOutlivesAWorkerThatIsKilled(t *testing.T) {
	worker := exec.CommandContext(t.Context(), as().Args[0], "as", "worker")
	pids := make([]int, 2)
	out := must(worker.StdoutPipe())
	check(worker.Start())
	must(fmt.Fscan(out, &pids[0], &pids[1]))
	wantKilledBy(t, pids, worker.Process.Kill)
	_ = worker.Wait()
}

func TestNothingOutlivesItsTask(t *testing.T) {
	t.Parallel()
	f := open[int](t, as("parent"))
	wantKilledBy(t, must(f.CallChunk(t.Context(), []int{0}))[0], f.Close)
}

func TestItsChildrenDoNotOutliveASubprocess(t *testing.T) {
	t.Parallel()
	pids := must(open[int](t, as("parent")).CallChunk(t.Context(), []int{0}))[0]
	wantKilledBy(t, pids, must(os.FindProcess(pids[0])).Kill)
}

func TestASubprocessOutlivesItsCallersThread(t *testing.T) {
	f := open[int](t, as("echo"))
	thread := make(chan int)
	go func() {
		runtime.LockOSThread() // The thread ends with this goroutine, unless it is the main one.
		must(f.CallChunk(t.Context(), []int{1}))
		thread <- syscall.Gettid()
	}()
	id := <-thread
	eventually(t, "the thread ended", func() bool { return id == os.Getpid() || !alive(id) })
	if _, err := f.CallChunk(t.Context(), []int{2}); err != nil {
		t.Error(err)
	}
}
