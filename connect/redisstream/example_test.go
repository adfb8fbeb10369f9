package redisstream_test

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/tine/tine/connect/redisstream"
	"github.com/tine/tine/trident"
)

type Order struct {
	User  string
	Cents int
}

func Example() {
	source := redisstream.From("redis://localhost:6379?stream=orders:eu&stream=orders:us", func(e redisstream.Entry) (o Order, err error) {
		body, _ := e.Get("json")
		err = json.Unmarshal([]byte(body), &o)
		return o, err
	})
	sink := redisstream.To("redis://localhost:6379?stream=large", func(o Order) ([]redisstream.Field, error) {
		return []redisstream.Field{{Name: "user", Value: o.User}, {Name: "cents", Value: strconv.Itoa(o.Cents)}}, nil
	})

	t := trident.New("orders")
	orders := trident.From(t, "orders", source.TrimAfter(30*time.Minute))
	orders.Filter(func(o Order) bool { return o.Cents >= 10000 }).To("large", sink)
}
