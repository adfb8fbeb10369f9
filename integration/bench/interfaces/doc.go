// Package interfaces times each interface that users call beside a plain Go program, which does the same job with
// the same client library and no guarantees. It is the benchmark's part of that name. To profile a case:
//
//	go test -C integration/bench/interfaces -benchtime 1x -bench Interfaces/csv/large -profiles DIR
package interfaces
