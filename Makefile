# For example: make test TESTFLAGS=-race, or make bench BENCHFLAGS='-scale 0.1 words'.
TESTFLAGS ?=
BENCHFLAGS ?=

.PHONY: test lint bench generate

# Go's test cache cannot see the sources of the programs that integration/ builds.
test:
	go test -count=1 $(TESTFLAGS) ./...

lint: bin/golangci-lint
	go vet ./...
	bin/golangci-lint run ./...

bench:
	go run ./integration/bench $(BENCHFLAGS)

# After a change to a .proto file. The generated code is committed.
generate:
	go run github.com/bufbuild/buf/cmd/buf@v1.76.0 generate

bin/golangci-lint: tools/go.mod tools/go.sum
	go build -C tools -o ../$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint
	touch $@
