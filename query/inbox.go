package query

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tine/tine/batch"
)

// Receipt says that events are durable in an inbox. A read can wait for it, and then
// sees their effect. It is text, such as "usage:812-3fa94c01", so it can be handed to a client.
type Receipt string

// NewReceipt returns the receipt for an inbox's events up to a number. If the store loses events, their numbers
// are used again, and the era tells the old event from the new. Zero means no era.
func NewReceipt(inbox string, number uint64, era uint32) Receipt {
	if era == 0 {
		return Receipt(fmt.Sprint(inbox, ":", number))
	}
	return Receipt(fmt.Sprintf("%s:%d-%08x", inbox, number, era))
}

// Parse is the inverse of [NewReceipt].
func (r Receipt) Parse() (inbox string, number uint64, era uint32, err error) {
	inbox, event, _ := strings.Cut(string(r), ":")
	digits, hex, hasEra := strings.Cut(event, "-")
	number, err = strconv.ParseUint(digits, 10, 64)
	var wide uint64
	if err == nil && hasEra {
		wide, err = strconv.ParseUint(hex, 16, 32)
	}
	if err != nil {
		return "", 0, 0, batch.Errorf(ErrArgument, "%.100q is no receipt: give what an append has returned", string(r))
	}
	return inbox, number, uint32(wide), nil
}

// Post is events for an inbox, as an agent sends them.
type Post struct {
	Inbox string
	// Body is JSON values, one after another or in one array. For an inbox of strings it is lines.
	// The values follow the rules of format.JSON, so a number or a time that is left out is an error.
	Body []byte
	// IDField names the member of each JSON object that is its id. Without it, the
	// events' ids are made of ID and their numbers in the body, and the same ID with another body is an [ErrConflict].
	ID, IDField string
}

// Posted is the answer to a [Post].
type Posted struct {
	Receipt Receipt `json:"receipt"`
	// Added counts the events that were new, and Repeated those whose ids were known.
	Added    int `json:"added"`
	Repeated int `json:"repeated"`
}
