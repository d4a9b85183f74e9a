GOLANGCI_LINT ?= golangci-lint
TESTS ?= ./...
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
LATEST := -modfile=go.latest.mod

.PHONY: build dist demo fuzz test test-race test-latest test-kubectl test-kubelet test-browser test-install lint fidelity bench docs readme api latest

build: ## Build bin/csisim.
	go build -o bin/csisim ./cmd/csisim

dist: ## Build static binaries and their checksums in dist/. Choose as in PLATFORMS=linux/amd64.
	rm -rf dist
	@for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; \
		file=dist/csisim-$$os-$$arch; [ $$os != windows ] || file=$$file.exe; \
		echo "building $$file"; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch go build -trimpath -ldflags='-s -w' -o $$file ./cmd/csisim || exit 1; \
	done
	cd dist && if command -v sha256sum >/dev/null; then sha256sum csisim-*; else shasum -a 256 csisim-*; fi >SHA256SUMS

demo: build ## Replay two flows from real sidecar logs.
	bin/csisim run provisioning
	bin/csisim run detach

fuzz: build ## Search for races for about a minute. Pass flags as in FLAGS="--seed 7 --jobs 4".
	bin/csisim explore lifecycle --time 20s -v --out findings $(FLAGS)
	bin/csisim explore generated --time 30s -v --out findings $(FLAGS)

# The two longest packages come first, so that the short ones fill the cores around them.
test: ## Run the tests. They need only Go.
	go test -timeout 30m ./scenarios ./cmd/csisim ./...

test-race: ## Run the tests that bear on concurrency under the race detector, which needs a C compiler.
	go test -race -count=1 -skip TestEndlessResyncs ./sim
	go test -race -count=1 -run 'Blocked|Watch|Informer|RealClient' ./sim/apiserver
	go test -race -count=1 -run 'TestRaces|TestTheCloudFails' ./examples/driver

test-latest: ## Run the tests against the newest sidecars.
	go test $(LATEST) $(TESTS)

test-kubectl: ## Drive csisim serve with the kubectl on PATH.
	@command -v kubectl >/dev/null || { echo "test-kubectl needs kubectl on PATH"; exit 1; }
	go test -count=1 -tags kubectl -run TestKubectl ./cmd/csisim ./internal/manifest

test-kubelet: ## Test the real kubelet that make fidelity uses. It needs what make fidelity needs.
	go test -count=1 -timeout 30m -tags kubelet -run TestNode ./internal/dev/fidelity/plane

test-browser: ## Drive the timeline in the chromium and the firefox on PATH, or in those that CHROMIUM and FIREFOX name.
	go test -count=1 -tags browser -run TestBrowser ./internal/render ./cmd/csisim

test-install: ## Install the command and import the library from a git URL, outside the checkout.
	go test -count=1 -timeout 30m -tags install ./internal/dev/install

lint: ## Check formatting, go vet and golangci-lint.
	@files=$$(gofmt -l $$(git ls-files '*.go')); test -z "$$files" || { echo "gofmt would change: $$files"; exit 1; }
	go vet ./...
	$(GOLANGCI_LINT) run ./...

fidelity: ## Compare the simulator with a real control plane. Pass flags as in FLAGS="--seed 7".
	go build -o bin/csisim-fidelity ./internal/dev/fidelity
	bin/csisim-fidelity $(FLAGS)

bench: build ## Measure speed and memory, beside a real control plane. Pass flags as in FLAGS="--parts shares,jobs".
	go build -o bin/csisim-bench ./internal/dev/bench
	bin/csisim-bench $(FLAGS)

docs: ## Regenerate the parts of the docs that come from the code.
	go test ./scenarios -run TestDocs -update
	go test ./internal/unsimulated -update

readme: ## Regenerate the README's output and its pictures of the timeline, which needs chromium.
	go test -count=1 -tags browser ./cmd/csisim -run 'TestReadme|TestBrowserTeaches' -update

api: ## Record additions to the exported API, the flags and the script language.
	go test ./internal/dev/apicompat -update
	go test ./cmd/csisim -run KeepTheirPromise -update

latest: ## Rebuild go.latest.mod from go.mod, with the newest sidecars.
	cp go.mod go.latest.mod
	cp go.sum go.latest.sum
	go get $(LATEST) github.com/kubernetes-csi/external-attacher/v4@latest github.com/kubernetes-csi/external-provisioner/v6@latest \
		github.com/kubernetes-csi/external-resizer/v2@latest github.com/kubernetes-csi/external-snapshotter/v8@latest
	go mod tidy $(LATEST)
