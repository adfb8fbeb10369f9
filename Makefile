# For example: make test TESTFLAGS=-race, or make bench BENCHFLAGS='-scale 0.1 words'.
TESTFLAGS ?=
BENCHFLAGS ?=

export PATH := $(PATH):$(CURDIR)/bin:$(CURDIR)/bin/redis/bin

.PHONY: test interop lint bench demo cluster generate servers

# Go's test cache cannot see the sources of the programs that integration/ builds.
test: servers
	REQUIRE_SERVERS=1 go test -count=1 $(TESTFLAGS) ./...

# The tests with heavier real things. Each script in .ci/interop installs one under bin/.
# They build programs, which on a cold cache can outlast Go's limit of ten minutes.
interop: servers
	@set -e; for install in .ci/interop/*; do "$$install"; done
	REQUIRE_SERVERS=1 go test -count=1 -timeout 30m -tags interop -run Interop $(TESTFLAGS) ./...

lint: bin/golangci-lint
	go vet -tags interop ./...
	bin/golangci-lint run --build-tags interop ./...

bench: servers
	go run ./integration/bench $(BENCHFLAGS)

# Made-up web traffic through examples/weblog, until Ctrl-C. It prints the dashboard's address.
demo:
	go build -o bin/weblog ./examples/weblog
	bin/weblog --generate 2000 --state bin/demo.db

# etcd, Redis and three workers on loopback, until Ctrl-C, which `go run` would call a failure.
cluster: servers
	go build -o bin/cluster ./examples/kubernetes/local
	bin/cluster

# The tests start these themselves, on loopback.
servers: bin/etcd
	@command -v redis-server >/dev/null || .ci/install-redis

# After a change to a .proto file. The generated code is committed.
generate:
	go run github.com/bufbuild/buf/cmd/buf@v1.76.0 generate

bin/golangci-lint: tools/go.mod tools/go.sum
	go build -C tools -o ../$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint
	touch $@

bin/etcd: tools/go.mod tools/go.sum
	go build -C tools -o ../$@ go.etcd.io/etcd/server/v3
	touch $@
