// Package metrics hands a running topology's figures to Prometheus. A program that uses
// app.Main has them at /metrics already. A service registers a [Collector] of its own.
package metrics
