package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/query"
)

// serving is a program that answers queries.
type serving struct {
	*exec.Cmd
	http   string
	client *drpc.Client
}

var servingAt = regexp.MustCompile(`serving queries http=(\S+) grpc=(\S+)`)

func serve(cmd *exec.Cmd) (*serving, error) {
	cmd.Args = append(cmd.Args, "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0")
	log, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	for lines := bufio.NewReader(log); ; {
		line, err := lines.ReadString('\n')
		if at := servingAt.FindStringSubmatch(line); at != nil {
			go func() {
				_, _ = lines.ReadString('\n') // The dashboard's address.
				_, _ = io.Copy(os.Stderr, lines)
			}()
			client, err := drpc.Dial(at[2], drpc.Credentials{})
			return &serving{cmd, at[1], client}, err
		}
		fmt.Fprint(os.Stderr, line)
		if err != nil {
			return nil, errors.Join(errors.New("the program served no queries"), cmd.Wait())
		}
	}
}

func (p *serving) await(holds func(query.Status) bool) error {
	return await(func(ctx context.Context) error {
		status, err := p.client.Status(ctx)
		if err == nil && !holds(status) {
			err = fmt.Errorf("the status is still %+v", status)
		}
		return err
	})
}

// awaitFolded waits until the program has read so many records, and has nothing left to do.
func (p *serving) awaitFolded(records int) error {
	return p.await(func(s query.Status) bool {
		return s.Components[0].Records.Total == int64(records) && len(s.Batches) == 0 && s.JournalBytes == 0
	})
}

func (p *serving) end(signal os.Signal) error {
	return errors.Join(p.client.Close(), p.Process.Signal(signal), p.Wait())
}

func await(holds func(context.Context) error) error {
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(20 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		err := holds(ctx)
		cancel()
		if err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// fromProc returns a figure that Linux has of a process, and elsewhere zero.
func fromProc(pid int, file, name string) int64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	var n int64
	_, rest, _ := strings.Cut("\n"+string(text), "\n"+name+":")
	_, _ = fmt.Sscan(rest, &n)
	return n
}

// cpuTime is to a hundredth of a second.
func cpuTime(pid int) (used time.Duration) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	for i, field := range strings.Fields(string(text)) {
		ticks, _ := strconv.Atoi(field)
		if i == 13 || i == 14 {
			used += time.Duration(ticks) * 10 * time.Millisecond
		}
	}
	return used
}

// cpuOf returns the CPU time of a command that has ended.
func cpuOf(cmd *exec.Cmd) time.Duration {
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}
