package main

import (
	"bufio"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const shopRegions = 50

// shop writes the changes of a database as Debezium's envelopes, and keeps its rows.
type shop struct {
	*rand.Rand
	path string
	out  *bufio.Writer
	// Both go by id. An order with no cents, and a customer of region 0, are deleted.
	orders    []order
	customers []int
}

type order struct{ customer, cents int }

func newShop(path string) *shop { return &shop{Rand: rand.New(rand.NewPCG(1, 2)), path: path} }

// append adds to the file what a function writes.
func (s *shop) append(write func()) error {
	f, err := os.OpenFile(s.path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	s.out = bufio.NewWriter(f)
	write()
	return errors.Join(s.out.Flush(), f.Sync(), f.Close())
}

func (s *shop) write(table, before, after string) {
	op := "u"
	switch {
	case before == after:
		return
	case before == "null":
		op = "c"
	case after == "null":
		op = "d"
	}
	_, _ = fmt.Fprintf(s.out, `{"op":%q,"source":{"table":%q},"before":%s,"after":%s}`+"\n", op, table, before, after) // Flush reports it.
}

func (s *shop) setOrder(id int, to order) {
	row := func(o order) string {
		if o.cents == 0 {
			return "null"
		}
		return fmt.Sprintf(`{"id":%d,"customer":%d,"cents":%d}`, id, o.customer, o.cents)
	}
	s.write("orders", row(s.orders[id]), row(to))
	s.orders[id] = to
}

func (s *shop) setCustomer(id, region int) {
	row := func(region int) string {
		if region == 0 {
			return "null"
		}
		return fmt.Sprintf(`{"id":%d,"region":"region-%d"}`, id, region)
	}
	s.write("customers", row(s.customers[id]), row(region))
	s.customers[id] = region
}

// grow adds an order, and with every tenth a customer.
func (s *shop) grow() {
	if len(s.orders)%10 == 0 {
		s.customers = append(s.customers, 0)
		s.setCustomer(len(s.customers)-1, 1+s.IntN(shopRegions))
	}
	s.orders = append(s.orders, order{})
	s.setOrder(len(s.orders)-1, order{s.IntN(len(s.customers)), 1 + s.IntN(99_999)})
}

// change writes one change of a row that is picked evenly from all. Of a hundred, 70 amend an order, 15 give it to
// another customer, 10 cancel it, and 5 move a customer. A cancelled order comes back instead.
func (s *shop) change() {
	id := s.IntN(len(s.orders))
	next := order{s.orders[id].customer, s.orders[id].cents%99_999 + 1}
	switch kind := s.IntN(100); {
	case kind < 5:
		s.setCustomer(next.customer, s.customers[next.customer]%shopRegions+1)
		return
	case kind < 20:
		next.customer = s.IntN(len(s.customers))
	case kind < 30 && s.orders[id].cents > 0:
		next.cents = 0
	}
	s.setOrder(id, next)
}

// drain runs the example revenue to the end of the file, and checks its table. It also returns the CPU time.
func (s *shop) drain(dir, state string, flags ...string) (outcome, time.Duration, error) {
	cmd := exec.Command(filepath.Join(dir, "revenue"), append(flags, "--input", s.path, "--state", state, "--drain")...)
	o, err := runCapped(cmd, math.MaxInt64)
	if err != nil {
		return o, 0, err
	}
	var sums [shopRegions + 1]int64
	for _, o := range s.orders {
		sums[s.customers[o.customer]] += int64(o.cents)
	}
	want := map[string]*int64{}
	for region := 1; region <= shopRegions; region++ {
		if sums[region] > 0 {
			want[fmt.Sprint("region-", region)] = &sums[region]
		}
	}
	return o, cpuOf(cmd), workload{table: "revenue", key: textKey}.check(dir, state, want)
}

// measureRevenue drains a database's changes through a join and a sum.
func measureRevenue(s *session) error {
	steps := int(3e6 * s.scale)
	fmt.Printf("\nrevenue: changes a second, median of %d\n", s.runs)
	input, state := filepath.Join(s.dir, "revenue.jsonl"), filepath.Join(s.dir, "revenue.db")
	defer os.Remove(input)
	for _, oneIn := range []int{30, 3} {
		db := newShop(input)
		err := errors.Join(os.RemoveAll(input), db.append(func() {
			for n := range steps {
				if n%oneIn == 0 {
					db.grow()
				} else {
					db.change()
				}
			}
		}))
		var times []time.Duration
		var o outcome
		for run := 0; run < s.runs && err == nil; run++ {
			o, _, err = db.drain(s.dir, state)
			err = errors.Join(err, os.Remove(state))
			times = append(times, o.took)
		}
		if err != nil {
			return err
		}
		changes := steps + len(db.customers)
		fmt.Printf("%d changes of %d orders: %.0f, in %d MB\n", changes, len(db.orders), float64(changes)/median(times), o.memory/1e6)
	}
	return nil
}

// measureChange gives the example revenue a small table and a large one, and then the same number of changes to each.
func measureChange(s *session) error {
	fmt.Printf("\nchange: CPU time for each change, folds included, less that of a run with no input\n")
	input, state := filepath.Join(s.dir, "change.jsonl"), filepath.Join(s.dir, "change.db")
	for _, orders := range []int{10_000, int(10e6 * s.scale)} {
		err := newShop(input).timeChanges(s.dir, state, orders)
		if err := errors.Join(err, os.RemoveAll(input), os.RemoveAll(state)); err != nil {
			return err
		}
	}
	return nil
}

func (s *shop) timeChanges(dir, state string, orders int) error {
	run := func(times int, write func(), flags ...string) (time.Duration, error) {
		err := s.append(func() {
			for range times {
				write()
			}
		})
		if err != nil {
			return 0, err
		}
		_, cpu, err := s.drain(dir, state, flags...)
		return cpu, err
	}
	loading, err := run(orders, s.grow)
	if err != nil {
		return err
	}
	idle, err := run(0, nil)
	fmt.Printf("%d orders, loaded in %.1f s:", orders, loading.Seconds())
	for _, c := range []struct{ changes, batch int }{{10_000, 1}, {100_000, 1000}} {
		if err != nil {
			break
		}
		var cpu time.Duration
		cpu, err = run(c.changes, s.change, "--batch-size", fmt.Sprint(c.batch))
		fmt.Printf(" %.0f µs in batches of %d;", float64((cpu-idle).Microseconds())/float64(c.changes), c.batch)
	}
	fmt.Println()
	return err
}
