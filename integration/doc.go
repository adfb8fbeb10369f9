// Package integration holds black-box tests. They build the example programs and
// the tine command, and run them as a user would, each test in a directory of its own.
//
// Go's test cache does not see those programs' sources, so run the tests with -count=1.
package integration
