// Package pgtest runs real PostgreSQL servers on loopback, for tests.
package pgtest
