package main

import "fmt"

// measureLongerInput has words at ten times its length, with the same keys.
func measureLongerInput(s *session) error {
	return s.tenfold("longer: words, and ten times the input", wordsWorkload, wordsWorkload)
}

// measureMoreKeys has spend outgrow the default cache.
func measureMoreKeys(s *session) error {
	wide := spendWorkload
	wide.name, wide.generator = "spend-wide", paymentsOf(int(20e6*s.scale), 0)
	return s.tenfold("wider: spend, and ten times the records and keys", spendWorkload, wide)
}

// tenfold makes one run of each, since the second is long.
func (s *session) tenfold(title string, small, large workload) error {
	var outcomes []outcome
	for i, w := range []workload{small, large} {
		w, files, err := s.input(w, float64(1+9*i))
		if err != nil {
			return err
		}
		want, err := plainLoop(files, w.loop)
		if err != nil {
			return err
		}
		if err := s.settle(files); err != nil {
			return err
		}
		o, err := w.onBolt(s.dir, files, want)
		if err != nil {
			return err
		}
		outcomes = append(outcomes, o)
	}
	a, b := outcomes[0], outcomes[1]
	fmt.Printf("\n%s\n%.2f s and %d MB, then %.2f s and %d MB: %.1f times the time, %.2f times the memory\n", title,
		a.took.Seconds(), a.memory/1e6, b.took.Seconds(), b.memory/1e6,
		b.took.Seconds()/a.took.Seconds(), float64(b.memory)/float64(a.memory))
	return nil
}
