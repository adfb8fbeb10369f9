// Package generate is a source that computes its records, for demos and load tests.
package generate
