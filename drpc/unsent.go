package drpc

import (
	"runtime"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"

	"github.com/tine/tine/drpc/drpcpb"
)

// While more than maxUnsent bytes of replies wait to be sent, new replies larger than countedBytes are refused.
const countedBytes, maxUnsent = 4 << 10, 256 << 20

// countingCodec counts the bytes of replies that gRPC has not written yet. A handler returns as soon as its reply
// is queued, so only the release of the buffer shows that it was sent.
type countingCodec struct {
	encoding.CodecV2
	unsent *atomic.Int64
}

func (c countingCodec) Marshal(message any) (mem.BufferSlice, error) {
	encoded, err := c.CodecV2.Marshal(message)
	if reply, ok := message.(*drpcpb.Reply); err != nil || !ok || len(reply.GetResult()) <= countedBytes {
		return encoded, err
	}
	defer encoded.Free()
	data := encoded.Materialize()
	size := int64(len(data))
	c.unsent.Add(size)
	sent := onFree(sync.OnceFunc(func() { c.unsent.Add(-size) }))
	runtime.AddCleanup(&data[0], func(sent onFree) { sent() }, sent) // A broken connection may never free the buffer.
	return mem.BufferSlice{mem.NewBuffer(&data, sent)}, nil
}

// onFree is a [mem.BufferPool] that only serves to learn when its one buffer is released.
type onFree func()

func (onFree) Get(int) *[]byte { return nil }
func (f onFree) Put(*[]byte)   { f() }
