# `make demo` and `make test` also install what they need on Debian 12.
export PATH := $(HOME)/.cargo/bin:$(PATH)
WAVESAT := target/release/wavesat
KERNELS := $(patsubst corpus/%.cl,target/corpus/%.ll,$(wildcard corpus/kernels/*.cl))
CPUS := gfx803,gfx900,gfx1100

.PHONY: demo test setup build corpus results

demo: build corpus
	$(WAVESAT) corpus run target/corpus --mcpu $(CPUS) -o target/demo
	$(WAVESAT) report target/demo --html target/demo.html

test: setup corpus
	cargo test --locked

setup:
	@scripts/setup

build: setup
	cargo build --locked --release

# The corpus as LLVM IR.
corpus: $(KERNELS)
	cp -r corpus/shaders corpus/manifest.tsv target/corpus

target/corpus/%.ll: corpus/%.cl corpus/kernels/common.h | setup
	@mkdir -p $(@D)
	clang-22 -target amdgcn-amd-amdhsa -nogpulib -cl-std=CL2.0 -O2 -mllvm -amdgpu-internalize-symbols -S -emit-llvm $< -o $@

# Takes hours on a large corpus: make results CORPUS=DIR
results: build
	scripts/results $(or $(CORPUS),$(error name a folder of modules: make results CORPUS=DIR))
