// Package stored tests that what earlier releases have stored stays readable. Each
// folder of testdata is one format, written once and never again: see docs/stored-format.md.
package stored
