// Package digest is the costly function of the program grind, which the benchmark also calls to check it.
package digest

import (
	"crypto/sha256"
	"fmt"
)

const rounds = 500

// Of returns one of 256 names for a line.
func Of(line string) string {
	sum := sha256.Sum256([]byte(line))
	for range rounds {
		sum = sha256.Sum256(sum[:])
	}
	return fmt.Sprintf("%02x", sum[0])
}
