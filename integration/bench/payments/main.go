// Payments is the benchmark's job for an inbox. It sums what each user has spent.
package main

import (
	"github.com/tine/tine/integration/bench/payments/job"
	"github.com/tine/tine/trident/app"
)

func main() { app.Main(job.New().Topology) }
