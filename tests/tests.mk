# Tests, lint and benchmarks. Each of the plain targets first installs what it lacks.

.PHONY: test test-all test-host test-vm test-interop test-runtimes fuzz lint bench survey soak format \
	judges cross runtimes pprof unit-programs host-parts guest-parts bench-parts run-test run-unit \
	run-quick run-host run-alone run-e2e run-kinds run-service run-reports run-runtimes run-vm \
	run-lint run-sanitized run-fuzz guest-downloads lint-tools

PYTEST = $(PYTHON) -m pytest -p no:cacheprovider -ra $(PYTEST_ARGS)
export PYTHONDONTWRITEBYTECODE := 1

LIBRARY_OBJECTS := $(filter-out %/daemon/main.o,$(OBJECTS))
JUDGES := $(addprefix $(BUILD)/judges/,compare_cfi compare_parts single_step name_addresses \
	replay_walks)
UNIT_TESTS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c tests/fuzz/fuzz_*.c))

$(BUILD)/liblsprofd.a: $(LIBRARY_OBJECTS)
	@rm -f $@
	$(call QUIET,AR) $(AR) rcs $@ $^

$(BUILD)/judges/single_step: $(BUILD)/objects/tests/judges/tracee.o
$(BUILD)/judges/%: $(BUILD)/objects/tests/judges/%.o $(BUILD)/objects/tests/support/loaded.o \
		$(BUILD)/liblsprofd.a
	@mkdir -p $(@D)
	$(call QUIET,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LIBS)

judges: $(JUDGES)

$(UNIT_TESTS): $(BUILD)/%: $(BUILD)/objects/tests/%.o $(BUILD)/objects/tests/support/loaded.o \
		$(BUILD)/objects/tests/support/elf_writer.o $(BUILD)/liblsprofd.a
	@mkdir -p $(@D)
	$(call QUIET,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

# The whole program under the sanitizers, which cannot run inside the sandbox.
$(BUILD)/lsprofd-unconfined: $(filter-out %/sandbox.o,$(OBJECTS)) \
		$(BUILD)/objects/tests/support/no_sandbox.o
	$(call QUIET,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

# The same program, with the BPF programs as a recent clang builds them. Two objects embed those.
NEW_CLANG ?= $(shell scripts/find-new-clang)
EMBEDS_BPF := $(addprefix objects/daemon/kernel/,programs.o runtime_programs.o)

$(BUILD)/lsprofd-new-clang: $(OBJECTS)
	@$(MAKE) -s BUILD=$(BUILD)/new-clang CLANG=$(NEW_CLANG) $(EMBEDS_BPF:%=$(BUILD)/new-clang/%)
	$(call QUIET,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ \
		$(filter-out $(EMBEDS_BPF:%=$(BUILD)/%),$^) $(EMBEDS_BPF:%=$(BUILD)/new-clang/%) $(LIBS)

# One build serves the sanitizers and libFuzzer. Without optimisation it takes a sixth of the time.
SANITIZED_CFLAGS ?= -O0 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
SANITIZED = BUILD=$(BUILD)/sanitized CC=$(CLANG) CFLAGS='$(SANITIZED_CFLAGS)'

unit-programs: $(UNIT_TESTS)

run-unit: $(UNIT_TESTS:=.run)

$(UNIT_TESTS:=.run): %.run: %
	@timeout --verbose 180 $< >$<.log 2>&1 || { cat $<.log; exit 1; }
	@echo "$<: passed"

# Each libFuzzer target takes a fixed number of seeded inputs, unless FUZZ says otherwise.
FUZZ ?= -seed=1 -runs=2500
FUZZ_TARGETS := $(patsubst tests/fuzz/target_%.c,%,$(wildcard tests/fuzz/target_*.c))

$(BUILD)/target_%: $(BUILD)/objects/tests/fuzz/target_%.o $(BUILD)/liblsprofd.a
	$(call QUIET,LINK) $(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/seeds/go-program: tests/fuzz/seeds.py
	PYTHONPATH=tests $(PYTHON) $< $(@D)

fuzz-%: $(BUILD)/target_% $(BUILD)/seeds/go-program
	@rm -rf $(BUILD)/found/$* && mkdir -p $(BUILD)/found/$*
	@FUZZ_GO=$(BUILD)/seeds/go-program $< $(FUZZ) -timeout=20 -malloc_limit_mb=2048 \
		-artifact_prefix=$(BUILD)/$*- $(BUILD)/found/$* $(BUILD)/seeds/$* \
		>$(BUILD)/$*.log 2>&1 || { tail -n 80 $(BUILD)/$*.log; exit 1; }
	@echo "$*: $$(tail -n 1 $(BUILD)/$*.log)"

run-fuzz: $(addprefix fuzz-,$(FUZZ_TARGETS))

run-sanitized:
	@$(MAKE) $(SANITIZED) run-unit run-fuzz

fuzz:
	@scripts/install-packages build test host
	@scripts/as-owner $(MAKE) -s -j$(JOBS) $(SANITIZED) run-fuzz

$(BUILD)/packages/servers:
	scripts/unpack-packages $@ host nginx '^postgresql-(client-)?[0-9]+$$'

PHP_PACKAGES := $(BUILD)/packages/php

$(PHP_PACKAGES):
	scripts/unpack-packages $@ host apache2-bin '^libapache2-mod-php[0-9.]+$$' \
		'^php[0-9.]+-(cli|fpm|opcache)$$'

$(PHP_PACKAGES)-$(OTHER_ARCH):
	scripts/unpack-packages $@ bookworm/$(DEBIAN_ARCH_$(OTHER_ARCH)) php-cli

ERLANG_PACKAGES := $(BUILD)/packages/erlang

$(ERLANG_PACKAGES):
	scripts/unpack-packages $@ host erlang-base erlang-dev elixir

$(BUILD)/packages/rabbitmq:
	scripts/unpack-packages $@ host erlang-base rabbitmq-server

# OpenResty's fork, with the real program.
LUA_PACKAGES := $(BUILD)/packages/lua

$(LUA_PACKAGES):
	scripts/unpack-packages $@ host nginx libnginx-mod-http-lua luajit2

$(BUILD)/packages/node-%:
	scripts/unpack-packages $@ bookworm/$(DEBIAN_ARCH_$*) nodejs

$(BUILD)/packages/old-go:
	scripts/unpack-packages $@ bookworm/$(DEBIAN_ARCH_$(ARCH)) golang-1.19-go

$(BUILD)/packages/prometheus:
	scripts/unpack-packages $@ bookworm/$(DEBIAN_ARCH_$(ARCH)) prometheus

NPM_loader := @firefox-devtools/profiler-cli@0.10.0
NPM_typescript := typescript@5.9.3
NPM_linters := @biomejs/biome@2.6.11 typescript@7.1.2

$(BUILD)/npm/%/package.json:
	npm install --prefix $(@D) --silent --no-audit --no-fund --ignore-scripts $(NPM_$*)

# Runtimes beside the machine's. `make test-all` has the newest and some of the oldest, if there is a micromamba to install them.
NEWEST_RUNTIMES := python-3.14t python-3.15 ruby-4.0 java-8 java-25 node-26 php-8.5 dotnet-10 perl-5.44
ALL_RUNTIMES := $(addprefix python-,3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t 3.15) \
	$(addprefix ruby-,3.1 3.2 3.3 3.4 4.0) $(addprefix java-,8 11 20 21 22 23 24 25) \
	$(addprefix node-,18 20 22 24 25 26) $(addprefix php-,7.4 8.0 8.1 8.5)
ALL_RUNTIMES += dotnet-8 dotnet-10 perl-5.32 perl-5.44 perl-bullseye perl-trixie perl-unthreaded
ALL_RUNTIMES += $(addprefix erlang-,26 27 28 29)
ALL_RUNTIMES += $(addprefix luajit-,bookworm trixie conda)
export RUNTIMES ?= $(if $(shell command -v micromamba),$(NEWEST_RUNTIMES))
CONDA_INSTALL = micromamba create --quiet --yes --override-channels --channel conda-forge --prefix

$(BUILD)/runtimes/python-%t/bin/python:
	$(CONDA_INSTALL) $(abspath $(@D)/..) 'python=$*=*_cp$(subst .,,$*)t'

$(BUILD)/runtimes/python-%/bin/python:
	$(CONDA_INSTALL) $(abspath $(@D)/..) \
		'python=$*$(if $(filter 3.9 3.10 3.11 3.12,$*),,=*_cp$(subst .,,$*))'

$(BUILD)/runtimes/ruby-%/bin/ruby:
	$(CONDA_INSTALL) $(abspath $(@D)/..) ruby=$*

# What it depends on is for fonts and windows.
$(BUILD)/runtimes/java-%/bin/java:
	$(CONDA_INSTALL) $(abspath $(@D)/..) --no-deps openjdk=$*

$(BUILD)/runtimes/node-%/bin/node:
	$(CONDA_INSTALL) $(abspath $(@D)/..) nodejs=$*

$(BUILD)/runtimes/php-%/bin/php:
	$(CONDA_INSTALL) $(abspath $(@D)/..) php=$*

# It needs ICU only for cultures, and has its program outside bin.
$(BUILD)/runtimes/dotnet-%/bin/dotnet:
	$(CONDA_INSTALL) $(abspath $(@D)/..) --no-deps dotnet-sdk=$* dotnet-runtime=$* dotnet-aspnetcore=$*
	mkdir -p $(@D) && ln -sf ../lib/dotnet/dotnet $@

$(BUILD)/runtimes/perl-5.%/bin/perl:
	$(CONDA_INSTALL) $(abspath $(@D)/..) perl=5.$*

$(BUILD)/runtimes/perl-%/bin/perl:
	scripts/unpack-packages $(@D:/bin=) $*/$(DEBIAN_ARCH_$(ARCH)) perl
	mkdir -p $(@D) && ln -s ../usr/bin/perl $@

# No package has a Perl without threads. miniperl is the whole interpreter, but loads no XS.
$(BUILD)/runtimes/perl-unthreaded/bin/perl: top = $(@D:/bin=)
$(BUILD)/runtimes/perl-unthreaded/bin/perl:
	scripts/unpack-packages $(top) trixie/source perl
	cd $(top) && tar xf perl_*.orig.tar.* --strip-components=1 && \
		{ sh Configure -des && MAKEFLAGS= make miniperl; } >build.log 2>&1 </dev/null
	mkdir -p $(@D) && cp $(top)/miniperl $@

$(BUILD)/packages/spamassassin:
	scripts/unpack-packages $@ host spamassassin

$(BUILD)/runtimes/erlang-%/bin/erlang:
	$(CONDA_INSTALL) $(abspath $(@D)/..) erlang=$*
	ln -sf erl $@

$(BUILD)/runtimes/luajit-conda/bin/luajit:
	$(CONDA_INSTALL) $(abspath $(@D)/..) luajit

$(BUILD)/runtimes/luajit-%/bin/luajit:
	scripts/unpack-packages $(abspath $(@D)/..) $*/$(DEBIAN_ARCH_$(ARCH)) luajit
	ln -sfn usr/bin $(@D)

$(BUILD)/runtimes/peers/bin/rbspy:
	$(CONDA_INSTALL) $(abspath $(@D)/..) py-spy rbspy

runtimes: $(ERLANG_PACKAGES)

# One at a time, since they share a cache.
runtimes: $(PHP_PACKAGES) $(BUILD)/npm/typescript/package.json
	@test -n '$(RUNTIMES)' || echo "WARNING: without micromamba, only the machine's runtimes are tested" >&2
	@for name in $(RUNTIMES); do $(MAKE) -s $(BUILD)/runtimes/$$name/bin/$${name%-*} || exit 1; done

runtimes: $(LUA_PACKAGES)

test-runtimes:
	@command -v micromamba >/dev/null || { echo 'This needs micromamba on the PATH.' >&2; exit 2; }
	@scripts/install-packages build test host
	@scripts/as-owner $(MAKE) -s $(BUILD)/runtimes/peers/bin/rbspy
	@scripts/as-owner $(MAKE) -s -j$(JOBS) run-runtimes RUNTIMES='$(ALL_RUNTIMES)' \
		PEERS=$(abspath $(BUILD))/runtimes/peers/bin

run-runtimes: all runtimes
	$(PYTEST) -n 2 tests/runtimes

# Go builds its pprof at the first use, which would otherwise be in each of the tests' workers.
pprof:
	@! command -v go >/dev/null || go tool -n pprof >/dev/null

SERVERS := $(BUILD)/packages/servers
IS_ROOT := $(filter 0,$(shell id -u))
HAS_CMOCKA = $(shell $(PKG_CONFIG) --exists cmocka && echo yes)

# The tests that tests/quick.txt lists.
run-quick: all pprof $(if $(and $(IS_ROOT),$(shell command -v apt-get)),$(SERVERS))
	@if $(PYTHON) -c 'import pytest, pytest_timeout, prometheus_client' 2>/dev/null; \
	then TEST_PART=quick $(PYTEST) -q tests; \
	else echo 'Left out, for want of pytest, pytest-timeout or prometheus-client: tests/quick.txt'; fi

run-test: run-quick $(if $(HAS_CMOCKA),run-unit)
	@test -n '$(HAS_CMOCKA)' || echo 'Left out, for want of cmocka: tests/unit'

test:
	@scripts/install-packages build
	@scripts/install-packages test || test -z '$(IS_ROOT)'
	@scripts/as-owner $(MAKE) -s -k -j$(JOBS) run-test

test-all:
	@tests/run-all

# What the suites on the host need beside the servers. It can be made while `make test` runs.
host-parts: all judges runtimes $(BUILD)/lsprofd-new-clang $(BUILD)/packages/old-go \
		$(BUILD)/packages/prometheus $(BUILD)/npm/loader/package.json
	@$(MAKE) $(SANITIZED) $(BUILD)/sanitized/lsprofd-unconfined

# tests/run-all runs these one after the other. The service's tests mostly wait.
run-alone:
	$(PYTEST) -m alone tests/e2e
run-e2e:
	$(PYTEST) -m 'not alone' -n 2 --dist loadfile tests/e2e tests/scripts
run-kinds:
	$(PYTEST) -n 2 tests/kinds tests/runtimes
run-service:
	$(PYTEST) -n 6 tests/service
run-reports:
	$(PYTEST) -n 3 tests/reports

TESTS ?= $(addprefix tests/,e2e runtimes kinds service reports scripts)

run-host: host-parts $(SERVERS)
	$(PYTEST) $(TESTS)

test-host:
	@scripts/install-packages build test host
	@scripts/as-owner $(MAKE) -s -j$(JOBS) run-host

# The guests of the other architecture run a cross build, against Debian's libraries.
KERNEL_5.10 := bullseye linux-image-cloud
KERNEL_6.1 := bookworm linux-image-cloud
KERNEL_6.12 := bookworm-security linux-image-6.12-cloud
KERNELS := $(addprefix $(BUILD)/kernels/,5.10-x86_64 6.1-x86_64 6.12-x86_64 5.10-arm64 6.1-arm64)
CROSS_ROOT := $(BUILD)/packages/root-$(OTHER_ARCH)

$(BUILD)/kernels/%: kernel = $(KERNEL_$(firstword $(subst -, ,$(@F))))
$(BUILD)/kernels/%: arch = $(DEBIAN_ARCH_$(lastword $(subst -, ,$(@F))))
$(BUILD)/kernels/%:
	scripts/unpack-packages $@.root $(firstword $(kernel))/$(arch) $(lastword $(kernel))-$(arch)
	find $@.root -name 'fuse.ko*' -exec cp {} $@.root/boot \; -o -name 'brd.ko*' -exec cp {} $@.root/boot \;
	find $@.root/boot -name '*.xz' -exec unxz {} +
	mv $@.root/boot $@
	rm -rf $@.root

$(BUILD)/packages/busybox:
	scripts/unpack-packages $@ host busybox-static

# tests/support/emulator.py says why it is not the machine's own.
QEMU := $(BUILD)/packages/qemu

$(QEMU):
	scripts/unpack-packages $@ trixie/$(DEBIAN_ARCH_$(ARCH)) qemu-system-x86 qemu-system-arm

$(CROSS_ROOT):
	scripts/unpack-packages $@ bookworm/$(DEBIAN_ARCH_$(OTHER_ARCH)) busybox-static libc6-dev \
		libstdc++-12-dev libbpf-dev libdw-dev libprotobuf-c-dev libseccomp-dev libcap-dev \
		libcurl4-openssl-dev libzydis-dev libiberty-dev liblzma-dev libzstd-dev libdeflate-dev \
		libmicrohttpd-dev libjansson-dev dash python3-minimal libpython3-stdlib ruby \
		openjdk-17-jre-headless

cross: $(CROSS_ROOT)
	PKG_CONFIG_SYSROOT_DIR=$(abspath $<) \
	PKG_CONFIG_LIBDIR=$(abspath $<)/usr/lib/$(TRIPLE_$(OTHER_ARCH))/pkgconfig \
	$(MAKE) BUILD=$(BUILD)/$(OTHER_ARCH) AR=llvm-ar LDFLAGS=-fuse-ld=lld all judges \
		CC='$(CLANG) --target=$(TRIPLE_$(OTHER_ARCH)) --sysroot=$(abspath $<)'

# What the guests need and other tests do not, so it can be made while those run.
guest-downloads: $(CROSS_ROOT) $(KERNELS) $(QEMU) $(BUILD)/packages/busybox \
	$(PHP_PACKAGES)-$(OTHER_ARCH) $(addprefix $(BUILD)/packages/node-,x86_64 arm64)
guest-parts: guest-downloads cross $(BUILD)/packages/system/wanted

run-vm: all judges $(BUILD)/lsprofd-new-clang cross guest-downloads $(PHP_PACKAGES)
	$(PYTEST) $(if $(GUESTS),-k '$(GUESTS)') tests/vm

test-vm:
	@scripts/install-packages build test host vm
	@scripts/as-owner $(MAKE) -s -j$(JOBS) run-vm
	@$(MAKE) -s test-packaging

include tests/packaging/tests.mk

# In a network namespace of their own, the servers can reach nothing and nobody them.
test-interop:
	@test -x '$(PYROSCOPE)' -a -x '$(PARCA)' -a -x '$(OTELCOL)' || \
		{ echo 'Give the servers: make test-interop PYROSCOPE=PATH PARCA=PATH OTELCOL=PATH' >&2; exit 2; }
	@scripts/install-packages build test host
	@scripts/as-owner $(MAKE) -s -j$(JOBS) all
	PYROSCOPE='$(abspath $(PYROSCOPE))' PARCA='$(abspath $(PARCA))' OTELCOL='$(abspath $(OTELCOL))' \
		unshare --net sh -ec 'ip link set lo up; exec "$$@"' sh $(PYTEST) tests/interop

$(BUILD)/bench/timers: tests/bench/timers.c tests/bench/timers.bpf.c tests/bench/timers.h
	@mkdir -p $(@D)
	$(call QUIET,BPF) $(CLANG) $(BPF_FLAGS) -c -o $@.bpf.o $(<:.c=.bpf.c)
	$(call QUIET,LINK) $(CC) $(BASE_FLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< -lbpf

$(BUILD)/bench/table: $(BUILD)/objects/tests/support/loaded.o $(BUILD)/liblsprofd.a
$(BUILD)/bench/windows: $(BUILD)/liblsprofd.a
$(BUILD)/bench/replay: $(OBJECTS)
$(BUILD)/bench/replay: WRAPPED := -Wl,--wrap=ring_buffer__new,--wrap=ring_buffer__consume
$(BUILD)/bench/%: $(BUILD)/objects/tests/bench/%.o
	@mkdir -p $(@D)
	$(call QUIET,LINK) $(CC) $(CFLAGS) $(LDFLAGS) $(WRAPPED) -o $@ $^ $(LIBS)

bench-parts: $(addprefix $(BUILD)/bench/,timers table replay windows)

bench-parts: $(BUILD)/packages/rabbitmq

bench:
	@scripts/install-packages build test host bench
	@scripts/as-owner $(MAKE) -s -j$(JOBS) all judges runtimes bench-parts
	@cd tests && $(PYTHON) -m bench $(ARGS)

# SANITIZER may be address or thread.
soak:
	@scripts/install-packages build test host
	@scripts/as-owner $(MAKE) -s -j$(JOBS) all host-parts
	@test -z '$(SANITIZER)' || scripts/as-owner $(MAKE) -s -j$(JOBS) BUILD=$(BUILD)/$(SANITIZER) \
		CFLAGS='-O1 -g -fsanitize=$(SANITIZER)' $(BUILD)/$(SANITIZER)/lsprofd-unconfined
	$(if $(SANITIZER),SOAK_PROGRAM=$(abspath $(BUILD))/$(SANITIZER)/lsprofd-unconfined) \
		$(PYTEST) -s tests/soak

survey:
	@scripts/install-packages build
	@scripts/as-owner $(MAKE) -s -j$(JOBS) judges
	@tests/judges/survey $(ARGS)

C_FILES = $(shell find base bpf symbolize proto daemon preload packaging scripts tests \
	-name '*.[ch]' -o -name '*.cc')
SHELL_FILES = $(shell grep -lE '^\#!/bin/(ba)?sh' -r scripts tests .ci packaging) \
	packaging/completions/lsprofd.bash
TIDY_SOURCES = $(SOURCES) $(wildcard preload/*.c packaging/*.c packaging/*/*.c scripts/*.c \
	tests/*/*.c tests/packaging/*/*.c)
# How many states the static analyzer explores from each function. The default is clang's own.
ANALYZER_NODES ?= 225000
RUFF = $(BUILD)/venv/bin/ruff
NPM_LINTERS = $(BUILD)/npm/linters/package.json
NPM_BIN = $(BUILD)/npm/linters/node_modules/.bin
WEB = daemon/views/web

$(RUFF):
	$(PYTHON) -m venv $(BUILD)/venv
	$(BUILD)/venv/bin/pip install --quiet ruff==0.17.8

$(BUILD)/tidy/%.ok: %.c .clang-tidy $(filter %.h,$(C_FILES)) | $(GENERATED)
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(if $(filter %.bpf.c,$<),$(BPF_FLAGS) -DRUNTIME=java,$(BASE_FLAGS)) \
		-Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES) 2>/dev/null
	@touch $@

$(BUILD)/tidy/tests/workloads/erlang_nif.ok: | $(ERLANG_PACKAGES)
$(BUILD)/tidy/tests/workloads/erlang_nif.ok: private BASE_FLAGS += \
	-isystem $(ERLANG_PACKAGES)/usr/lib/erlang/usr/include

lint-tools: $(RUFF) $(NPM_LINTERS)

run-lint: lint-tools $(patsubst %.c,$(BUILD)/tidy/%.ok,$(sort $(TIDY_SOURCES) \
		$(wildcard symbolize/*/*_arm64.c) bpf/programs/sampler.bpf.c))
	clang-format --dry-run -Werror $(C_FILES)
	scripts/check-layers
	shellcheck $(SHELL_FILES)
	$(NPM_BIN)/biome check --error-on-warnings $(WEB) tests/workloads
	$(NPM_BIN)/tsc --allowJs --checkJs --noEmit --strict --target es2022 --lib es2022,dom \
		$(wildcard $(WEB:=/*.js))
	$(RUFF) check --no-cache --quiet tests
	$(RUFF) format --no-cache --quiet --check tests
	unformatted=$$(gofmt -l tests) && echo "$$unformatted" && test -z "$$unformatted"

lint:
	@scripts/install-packages build lint
	@scripts/as-owner $(MAKE) -s -k -j$(JOBS) run-lint

format: $(RUFF) $(NPM_LINTERS)
	$(NPM_BIN)/biome format --write $(WEB)
	clang-format -i $(C_FILES)
	$(RUFF) format --no-cache --quiet tests

-include $(wildcard $(BUILD)/objects/tests/*/*.d)
