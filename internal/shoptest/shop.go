// Package shoptest makes up the changes of a shop's database as Debezium would send them, and knows the revenue that
// they lead to. It is for the tests of the revenue example.
package shoptest

import (
	"fmt"
	"math/rand/v2"
)

// Shop has orders and customers, with few enough ids that most changes meet a row.
type Shop struct {
	random  *rand.Rand
	orders  map[int]order
	regions map[int]string
}

type order struct{ customer, cents int }

const orderIDs, customerIDs, regionNames = 300, 30, 15

// New returns an empty shop.
func New(seed uint64) *Shop {
	return &Shop{random: rand.New(rand.NewPCG(seed, 0)), orders: map[int]order{}, regions: map[int]string{}}
}

// Change changes one row, and returns its envelope. Envelopes with the same id must be read in order.
func (s *Shop) Change() (id int, envelope string) {
	if s.random.IntN(4) == 0 {
		id, region := s.random.IntN(customerIDs), fmt.Sprint("region ", s.random.IntN(regionNames))
		return id, change(s.random, s.regions, "customers", id, region, fmt.Sprintf(`"region":%q`, region))
	}
	id, o := s.random.IntN(orderIDs), order{s.random.IntN(customerIDs), s.random.IntN(2000) - 100}
	return id, change(s.random, s.orders, "orders", id, o, fmt.Sprintf(`"customer":%d,"cents":%d`, o.customer, o.cents))
}

func change[V any](random *rand.Rand, rows map[int]V, table string, id int, row V, columns string) string {
	op, before, after := "c", "null", fmt.Sprintf(`{"id":%d,%s}`, id, columns)
	if _, exists := rows[id]; exists {
		op = "u"
	}
	rows[id] = row
	if random.IntN(4) == 0 {
		op, before, after = "d", fmt.Sprintf(`{"id":%d}`, id), "null"
		delete(rows, id)
	}
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"table":%q},"op":%q}`, before, after, table, op)
}

// Revenue joins and sums all the rows.
func (s *Shop) Revenue() map[string]int64 {
	revenue := map[string]int64{}
	for _, o := range s.orders {
		if region, ok := s.regions[o.customer]; ok {
			revenue[region] += int64(o.cents)
		}
	}
	return revenue
}
