package query_test

import (
	"fmt"

	"github.com/tine/tine/query"
)

// A receipt is text, so a service can hand it to its client, and take it back with a later read.
func ExampleReceipt_Parse() {
	inbox, number, _, err := query.Receipt("usage:812-3fa94c01").Parse()
	fmt.Println(inbox, number, err)
	// Output: usage 812 <nil>
}
