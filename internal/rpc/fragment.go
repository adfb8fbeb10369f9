package rpc

import (
	"github.com/tine/tine/internal/rpc/clusterpb"
)

// fragmentBytes is well under what any gRPC server takes in a message.
const fragmentBytes = 256 << 10

// sendFragments sends data of any size, in parts.
func sendFragments(data []byte, send func(*clusterpb.Fragment) error) error {
	for last := false; !last; {
		n := min(len(data), fragmentBytes)
		last = n == len(data)
		if err := send(&clusterpb.Fragment{Data: data[:n], Last: last}); err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

// receiveFragments returns what [sendFragments] has sent. f is its first part, or nil if that is still to come.
func receiveFragments(f *clusterpb.Fragment, next func() (*clusterpb.Fragment, error)) (data []byte, err error) {
	data = f.GetData()
	for !f.GetLast() {
		if f, err = next(); err != nil {
			return nil, err
		}
		if data == nil {
			data = f.GetData() // Most messages have one part, which needs no copy.
		} else {
			data = append(data, f.GetData()...)
		}
	}
	return data, nil
}
