package storm

// Host carries out the calls on an [Output]. A topology has its own. Another lets a spout or a bolt run elsewhere
// unchanged: in a test, or inside Apache Storm, as package multilang does.
//
// Its methods are those of the Output. It may also have [Output.Receivers], and a method Abort(error). Abort is
// told of a tuple that could not be emitted, before that tuple's anchors are acked. Without Abort, the error goes
// to Do.
type Host interface {
	Ack(Anchor)
	Fail(a Anchor, cause error)
	Extend(Anchor)
	Do(call func() error)
}

// HostAnchor returns the anchor of a tuple or a message that a [Host] knows by an id other than zero.
func HostAnchor(id uint64) Anchor { return Anchor{treeEdge: treeEdge{root: id}} }

// HostID is the inverse of [HostAnchor].
func (a Anchor) HostID() uint64 { return a.root }

// NewOutput returns a bolt's output to a host, which must [Forward] each stream that the bolt emits to.
func NewOutput[T any](h Host) *Output[T] { return newOutput[T](&task{host: h, hosted: true}) }

// NewSpoutOutput is [NewOutput] for a spout. track and room are as the methods of a [SpoutOutput].
func NewSpoutOutput[T, ID any](h Host, track func(ID) Anchor, room func() int) *SpoutOutput[T, ID] {
	return &SpoutOutput[T, ID]{NewOutput[T](h), track, room}
}

// Forward passes the tuples of one stream of a host's output to a function. That also gets the task named by
// EmitDirect, or zero, and the ids of the anchors, which are valid only during the call.
func Forward[T any](out Emitter, stream Named[T], to func(value T, task int, anchors []uint64)) {
	t := out.task()
	o := stream.outlet(out.task())
	o.taps = append(o.taps, func(value T) { to(value, t.direct, t.roots) })
}
