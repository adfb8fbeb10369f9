// Package integration holds black-box tests. They build the example programs and
// the tine command, and run them as a user would, each test in a directory of its own.
//
// This directory is a module of its own, so that users do not inherit what only tests need,
// such as database drivers. Run the go command in it, or give that -C integration.
//
// Go's test cache does not see those programs' sources, so run the tests with -count=1.
package integration
