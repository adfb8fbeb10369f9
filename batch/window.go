package batch

import "time"

// Window is the time from Start on and before End. It can be a key, or a part of one, and
// is then kept to the microsecond, in UTC. Keys that end in a Window and are otherwise
// equal share a shard, and are stored in the order of their windows.
type Window struct{ Start, End time.Time }
