# For example: make test TESTFLAGS=-race, or make bench BENCHFLAGS='-scale 0.1 words'.
# Many tests wait for a server or a clock, so more run at once than a small machine has cores.
TESTFLAGS ?= -p 4 -parallel 6
BENCHFLAGS ?=
CLUSTERFLAGS ?=
SIMULATE ?= 1m
SOAK ?= 20m
DIST ?= bin/dist
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64

# What is installed under bin/ comes first: the system's etcd may be too old.
export PATH := $(CURDIR)/bin:$(CURDIR)/bin/redis/bin:$(PATH)

.PHONY: test interop lint simulate soak dist bench demo cluster generate servers

# integration/ is a module of its own, which ./... does not reach from here.
# Go's test cache cannot see the sources of the programs that it builds.
test: servers
	REQUIRE_SERVERS=1 go test -count=1 $(TESTFLAGS) ./...
	REQUIRE_SERVERS=1 go test -C integration -count=1 $(TESTFLAGS) ./...

# The tests with heavier real things. Each script in .ci/interop installs one under bin/.
# They build programs, which on a cold cache can outlast Go's limit of ten minutes.
interop: servers
	@set -e; for install in .ci/interop/*; do "$$install"; done
	REQUIRE_SERVERS=1 go test -count=1 -timeout 30m -tags interop -run Interop $(TESTFLAGS) ./...
	REQUIRE_SERVERS=1 go test -C integration -count=1 -timeout 30m -tags interop -run Interop $(TESTFLAGS) ./...

lint: bin/golangci-lint
	go mod tidy -diff
	go mod tidy -C integration -diff
	go vet -tags interop ./...
	go vet -C integration -tags interop ./...
	bin/golangci-lint run --build-tags interop ./...
	cd integration && ../bin/golangci-lint run --build-tags interop ./...

simulate:
	go test -C integration -count=1 -timeout 0 -v -run Seeds ./simulation -for $(SIMULATE)

soak: simulate servers
	REQUIRE_SERVERS=1 go test -C integration -count=1 -timeout 0 -v -run Soak . -soak $(SOAK)

dist:
	@set -e; for platform in $(PLATFORMS); do \
		dir="$(DIST)/tine-$$platform"; rm -rf "$$dir"; mkdir -p "$$dir"; \
		CGO_ENABLED=0 GOOS=$${platform%-*} GOARCH=$${platform#*-} go build -trimpath -tags grpcnotrace -ldflags=-s -o "$$dir/" \
			./cmd/tine ./examples/wordcount ./examples/weblog; \
		cp LICENSE README.md CHANGELOG.md "$$dir"; mkdir "$$dir/docs"; cp docs/*.md docs/*.png docs/*.svg "$$dir/docs"; \
		tar -C "$(DIST)" -czf "$$dir.tar.gz" "tine-$$platform"; rm -r "$$dir"; echo "$$dir.tar.gz"; \
	done

bench: servers
	go build -C integration -o ../bin/bench ./bench
	bin/bench $(BENCHFLAGS)

# Made-up web traffic through examples/weblog, until Ctrl-C. It prints the dashboard's address.
demo:
	go build -o bin/weblog ./examples/weblog
	bin/weblog --generate 2000 --state bin/demo.db

# etcd, Redis and three workers on loopback, until Ctrl-C, which `go run` would call a failure.
# For a Redis Cluster in place of one Redis: make cluster CLUSTERFLAGS='-primaries 3'
cluster: servers
	go build -o bin/cluster ./examples/kubernetes/local
	bin/cluster $(CLUSTERFLAGS)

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

# Each fuzz target in turn. For example: make fuzz FUZZTIME=1m FUZZPKGS=./state/...
FUZZTIME ?= 10s
FUZZPKGS ?= ./... ./integration/...
.PHONY: fuzz
fuzz:
	@set -e; for pattern in $(FUZZPKGS); do \
		top=$${pattern%/...}; dirs=$$(go list -C "$$top" -f '{{.Dir}}' ".$${pattern#"$$top"}"); \
		for dir in $$dirs; do \
			for target in $$(grep -Ehos '^func Fuzz[[:alnum:]_]*' "$$dir"/*_test.go | cut -c6-); do \
				echo "$$target in $$dir"; \
				go test -C "$$dir" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME); \
			done; \
		done; \
	done
