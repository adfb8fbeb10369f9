// Package job has the topology of the program payments, which the benchmark also runs in its own process.
package job

import (
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

// Payment is an event. Over HTTP it has a member "id" too.
type Payment struct {
	User  string `json:"user"`
	Cents int64  `json:"cents"`
}

// Job is the topology, with its way in.
type Job struct {
	Topology *trident.Topology
	Inbox    trident.Inbox[Payment]
}

// New returns a topology that sums the inbox "payments" by user, in the table "spent".
func New() Job {
	t := trident.New("payments")
	inbox := trident.NewInbox[Payment](t, "payments")
	byUser := trident.GroupBy(inbox.Events(), func(p Payment) string { return p.User })
	trident.PersistentAggregate(trident.MapValues(byUser, func(p Payment) int64 { return p.Cents }), "spent", ops.Sum[int64]())
	return Job{t, inbox}
}
