PKGS ?= ./...
KAFKA_PORT ?= 9092
KAFKA_DIR ?= .cache/kafka
# Many tests wait for servers, so twice as many packages run at once as there are cores.
PARALLEL ?= $(shell echo $$((2 * $$(getconf _NPROCESSORS_ONLN))))
SEED ?= 1
FUZZTIME ?= 30s
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
# The latest tag such as v1.2.0; before the first, the commit's time and hash.
VERSION ?= $(or $(patsubst v%,%,$(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null)),$\
	$(shell TZ=UTC git log -1 --format=0.0.0+%cd.%h --date=format-local:%Y%m%d%H%M%S 2>/dev/null),dev)

GOLANGCI_VERSION := v2.16.0
GOLANGCI := bin/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
TYPESCRIPT_VERSION := 7.1.2
TSC := bin/typescript-$(TYPESCRIPT_VERSION)/node_modules/.bin/tsc
RIG := go run ./tests/rig/cmd/rig
# The tags leave out gin's MessagePack, and keep Pebble on its pure Go zstd even with cgo.
export GOFLAGS := $(shell go env GOFLAGS) -tags=nomsgpack,pebblegozstd
# The race detector needs a C compiler. SQLite's translated C would take minutes longer with it. No
# package that uses generics may be left out, since the linker shares their code with the rest.
RACE = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race '-gcflags=modernc.org/sqlite/lib=-race=false -d=checkptr=0 -dwarf=false -l')

# The files of one kind that git tracks or would track.
sources = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))

.PHONY: help run build dist test lint lint-go lint-shell lint-python lint-java lint-js tools kafka bench faults peer

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-8s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

run: build ## Serve the example schemas on 127.0.0.1:8080, with no other server
	@echo 'From another terminal, send a record and read it back:'
	@echo
	@echo "  curl http://127.0.0.1:8080/v1/ingest/orders -d '{\"id\":\"order-1\",\"customer\":\"ada\",\"total\":42.5}'"
	@echo '  curl http://127.0.0.1:8080/v1/streams/orders/records'
	@echo
	@bin/headgate serve --listen 127.0.0.1:8080 --schemas examples/schemas

build: ## Build bin/headgate
	CGO_ENABLED=0 go build -ldflags '-X main.version=$(VERSION)' -o bin/headgate ./cmd/headgate

dist: ## Build archives, .deb packages and checksums in dist/; needs dpkg-deb (VERSION, PLATFORMS)
	GOFLAGS="$$GOFLAGS -trimpath" deploy/dist.sh '$(VERSION)' dist $(PLATFORMS)

# Never from the test cache: it cannot see the binary and servers that tests start. Lint runs vet.
# A GOGC is for the compiler alone, since tests measure memory under the server's own setting.
test: ## Run the tests; those that need a missing server are skipped (PKGS)
	GORACE=atexit_sleep_ms=0 go test $(RACE) -exec 'env -u GOGC' -vet=off -p $(PARALLEL) -count=1 -shuffle=on $(PKGS)

lint: lint-go $(if $(filter ./...,$(PKGS)),lint-shell lint-python lint-java lint-js) ## Lint every language, or the Go in PKGS

# go vet's analyzers are among golangci-lint's.
lint-go: $(GOLANGCI)
	$(GOLANGCI) run $(PKGS)

lint-shell:
	shellcheck .ci/run deploy/debian/p* $(call sources,'*.sh')

lint-python:
	@set -e; files='$(call sources,'*.py')'; [ -n "$$files" ] || exit 0; \
	python=$$($(RIG) python); set -x; \
	"$$python" -m ruff check --cache-dir .cache/ruff $$files; \
	"$$python" -m ruff format --check --cache-dir .cache/ruff $$files; \
	"$$python" -m mypy --cache-dir .cache/mypy --ignore-missing-imports --check-untyped-defs --explicit-package-bases $$files

lint-java:
	@set -e; files='$(call sources,'*.java')'; [ -n "$$files" ] || exit 0; \
	classpath=$$($(RIG) classpath $$(grep -hv '^#' .ci/needs/*.maven)); \
	for file in $$files; do \
		echo "javac -Xlint $$file"; \
		javac -Xlint:all,-path,-classfile -Werror -proc:none -d .cache/classes -cp "$$classpath" -sourcepath "$$(dirname "$$file")" "$$file"; \
	done

lint-js: $(TSC)
	$(TSC) --project api/console

$(TSC):
	npm install --prefix bin/typescript-$(TYPESCRIPT_VERSION) --ignore-scripts --no-audit --no-fund typescript@$(TYPESCRIPT_VERSION)

tools: $(GOLANGCI)

$(GOLANGCI):
	GOBIN=$(abspath $(@D)) CGO_ENABLED=0 go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

kafka: ## Run a one-node Apache Kafka; needs Java 25 and Maven (KAFKA_PORT, KAFKA_DIR)
	@go build -o bin/rig ./tests/rig/cmd/rig
	@exec bin/rig kafka '$(KAFKA_PORT)' '$(KAFKA_DIR)'

bench: build peer ## Measure Headgate beside Bento, on Linux; needs Java 25, Maven and PostgreSQL (BENCH='-list')
	go run ./tests/bench $(BENCH)

peer: ## Build bin/bento, the benchmark's peer
	CGO_ENABLED=0 go build -C tests/bench/peer -o $(abspath bin/bento) .

# One at a time, since some of them measure speed.
faults: ## Run the fault tests in full, then every fuzz target; about an hour (SEED, FUZZTIME)
	CI=true go test -count=1 -v -timeout 3h -parallel 1 ./tests/faults -full -seed $(SEED)
	go test -count=1 -v -timeout 1h ./internal/store -flips 200
	@set -e; for file in $$(grep -l '^func Fuzz' $(call sources,'*_test.go')); do \
		for target in $$(grep -o '^func Fuzz[A-Za-z0-9_]*' $$file | cut -c6-); do \
			echo "$$target in $$file"; \
			go test ./$$(dirname $$file) -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME); \
		done; \
	done
