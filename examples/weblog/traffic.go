package main

import (
	"fmt"
	"math/rand/v2"
	"time"
)

var pages = []string{"/", "/static/app.js", "/static/site.css", "/favicon.ico", "/search?q=forks", "/cart", "/login", "/checkout"}

// madeUpLine is line n of a shop's log. Only its time does not follow from n.
func madeUpLine(n int64) string {
	random := rand.New(rand.NewPCG(uint64(n), 0))

	// The crowd moves on as n grows, so that new visitors come and sessions end.
	visitor := (n/200 + random.Int64N(500)) % (1 << 17)
	address := fmt.Sprintf("198.%d.%d.%d", 18+visitor>>16, visitor>>8&255, visitor&255)
	if visitor%5 == 0 {
		address = fmt.Sprintf("2001:db8::%x:%x", 1+visitor>>16, visitor&0xffff)
	}

	rank := int(rand.NewZipf(random, 1.3, 2, 2000).Uint64())
	path := fmt.Sprint("/products/", rank)
	if rank < len(pages) {
		path = pages[rank]
	}

	status := 200
	size := fmt.Sprint(500 + random.IntN(40_000))
	switch chance := random.Float64(); {
	case chance < 0.002:
		status = 500
	case chance < 0.025:
		status, path = 404, "/wp-login.php"
	case chance < 0.04:
		status = 301
	case chance < 0.12:
		status, size = 304, "-"
	}

	began := time.Now().Add(-time.Duration(random.ExpFloat64() * float64(300*time.Millisecond)))
	line := fmt.Sprintf(`%s - - [%s] "GET %s HTTP/1.1" %d %s "-" "Mozilla/5.0"`, address, began.Format(timeLayout), path, status, size)
	if random.IntN(10_000) == 0 {
		return line[:len(line)/2]
	}
	return line
}
