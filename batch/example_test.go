package batch_test

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/tine/tine/batch"
)

func ExampleMark() {
	_, err := strconv.Atoi("twelve")
	err = batch.Mark(batch.ErrBadRecord, err)
	fmt.Println(err)
	fmt.Println(errors.Is(err, batch.ErrBadRecord), batch.Permanent(err))
	// Output:
	// strconv.Atoi: parsing "twelve": invalid syntax
	// true true
}

func ExampleOutput_ID() {
	// The batch's record 1 has been set aside.
	out := batch.Output[string]{Delivery: batch.Delivery{Commit: batch.Commit{TxID: 12, ID: 0xbeef}}, Records: []string{"a", "c"}, Numbers: []int{0, 2}}
	fmt.Println(out.ID(1))
	// Output: 12-000000000000beef-2
}

func ExampleChunk_Place() {
	chunk := batch.Chunk[string]{Origin: batch.Origin{Source: "lines", Partition: "app.log"}, Records: []string{"a"}, Offsets: []int64{12}}
	fmt.Println(chunk.Place(0))
	// Output: app.log:12
}
