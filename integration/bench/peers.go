package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tine/tine/integration/bench/peers"
)

// peers returns the other engines. want is the plain loop's result by the time that they run.
func (w workload) peers(s *session, files []string, want *map[string]*int64) (all []*engine, err error) {
	installed, err := peers.Install(context.Background(), filepath.Join(s.checkout, "bin", "peers"))
	for _, p := range installed {
		if slices.Contains(strings.Split(s.leaveOut, ","), p.Name) {
			continue
		}
		all = append(all, &engine{name: p.Name, isPeer: true, run: func() (outcome, error) {
			ctx, cancel := context.WithTimeout(context.Background(), 20*time.Minute)
			defer cancel()
			job := peers.Job{Workload: w.name, Files: files, Campaigns: filepath.Join(s.dir, campaignsFile), Scratch: s.dir}
			result, err := p.Run(ctx, job)
			if err != nil {
				return outcome{}, err
			}
			for key, sum := range *want {
				if result.Table[key] != *sum || len(result.Table) != len(*want) {
					return outcome{}, fmt.Errorf("it has %d keys and %d for %q, and the plain loop %d and %d",
						len(result.Table), result.Table[key], key, len(*want), *sum)
				}
			}
			return outcome{took: result.Time, memory: result.Memory}, nil
		}})
	}
	return all, err
}
