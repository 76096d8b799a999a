# `make` builds build/lsprofd. README.md lists the other targets.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
BUILD ?= build
CLANG ?= clang
CC_FOR_BUILD ?= cc
PKG_CONFIG ?= pkg-config
BPFTOOL ?= $(shell scripts/find-bpftool)
PYTHON ?= /usr/bin/python3
CFLAGS ?= -O2 -g -fstack-protector-strong -D_FORTIFY_SOURCE=2
LDFLAGS ?= -Wl,-z,relro,-z,now
JOBS ?= $(shell nproc)

VERSION := 0.1.0
HEAP_LIBRARY := liblsprofd-heap.so
ARCH := $(patsubst aarch64,arm64,$(firstword $(subst -, ,$(shell $(CC) -dumpmachine))))
OTHER_ARCH := $(filter-out $(ARCH),x86_64 arm64)
DEBIAN_ARCH_x86_64 := amd64
DEBIAN_ARCH_arm64 := arm64
TRIPLE_x86_64 := x86_64-linux-gnu
TRIPLE_arm64 := aarch64-linux-gnu
PACKAGES := libbpf libelf libdw zlib liblzma libzstd libprotobuf-c libseccomp libcap jansson
LOADED_LATER := libcurl libmicrohttpd

WARNINGS := -Wall -Wextra -Wshadow -Wvla -Wformat=2 -Wstrict-prototypes $(if $(WERROR),-Werror)
BASE_FLAGS = -std=gnu11 -D_GNU_SOURCE -DVERSION='"$(VERSION)"' -I. -isystem $(BUILD)/generated \
	-DGENERATED='"$(BUILD)/generated"' $(WARNINGS) $(PACKAGE_FLAGS) $(CPPFLAGS)
PACKAGE_FLAGS := $(shell $(PKG_CONFIG) --cflags $(PACKAGES) $(LOADED_LATER) 2>/dev/null)
LIBS = $(shell $(PKG_CONFIG) --libs $(PACKAGES)) $(if $(filter x86_64,$(ARCH)),-lZydis) \
	-liberty -ldeflate -ldl -pthread

# Version 2 has no 32-bit jumps, whose bounds the verifier of Linux 5.10 follows poorly.
BPF_FLAGS = -target bpf -mcpu=v2 -O2 -g -ffreestanding -D__TARGET_ARCH_$(ARCH) -I. $(WARNINGS) \
	-idirafter /usr/include/$(shell cc -print-multiarch) -fdebug-prefix-map=$(CURDIR)=.

SOURCES := $(filter-out %_$(OTHER_ARCH).c,$(sort $(shell find base symbolize proto daemon -name '*.c')))
PROTOS := $(patsubst %.proto,$(BUILD)/generated/%.pb-c.c,$(wildcard proto/*/*.proto))
GENERATED := $(PROTOS) $(BUILD)/generated/sampler.skel.h
RUNTIME_OBJECTS := $(patsubst bpf/runtimes/%/,$(BUILD)/generated/%.bpf.o,$(wildcard bpf/runtimes/*/))
OBJECTS := $(SOURCES:%.c=$(BUILD)/objects/%.o) $(PROTOS:$(BUILD)/generated/%.c=$(BUILD)/objects/%.o)

QUIET = $(if $(V),,@echo "  $(1) $@";)

.PHONY: all install uninstall clean snapshot libraries
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/lsprofd $(BUILD)/$(HEAP_LIBRARY)

# A library that is too old stops the build with one line, before anything is compiled.
stop_with = $(if $(1),$(error $(1)))

libraries:
	@$(call stop_with,$(shell scripts/check-libraries $(PKG_CONFIG) \
		$(if $(filter x86_64,$(ARCH)),$(CC) $(CPPFLAGS),true)))

# It runs inside other programs, so it takes no sanitizer, and needs nothing but their libc.
# On arm64 the stack protector would need glibc's loader, and a musl program could not start.
$(BUILD)/$(HEAP_LIBRARY): $(wildcard preload/*) bpf/abi/heap_notice.h bpf/abi/throttle.h Makefile | libraries
	@mkdir -p $(@D)
	$(call QUIET,LINK) $(CC) -std=gnu11 -D_GNU_SOURCE -I. $(WARNINGS) $(CPPFLAGS) \
		$(filter-out -fsanitize% -fno-sanitize%,$(CFLAGS)) -O2 -fPIC -fvisibility=hidden \
		$(if $(filter arm64,$(ARCH)),-fno-stack-protector) \
		-fno-builtin -fno-plt -shared $(LDFLAGS) -Wl,-z,now,-z,nodelete -o $@ $(filter %.c,$^) -ldl

$(BUILD)/lsprofd: $(OBJECTS)
	$(call QUIET,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/objects/%.o: %.c Makefile | $(GENERATED)
	@mkdir -p $(@D)
	$(call QUIET,CC) $(CC) $(BASE_FLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

# What they embed.
$(BUILD)/objects/daemon/views/flamegraph.o $(BUILD)/objects/daemon/http/routes.o: \
	$(wildcard daemon/views/web/*)
$(BUILD)/objects/daemon/kernel/runtime_programs.o: $(RUNTIME_OBJECTS)

$(BUILD)/objects/%.o: $(BUILD)/generated/%.c Makefile
	@mkdir -p $(@D)
	$(call QUIET,CC) $(CC) $(BASE_FLAGS) $(CFLAGS) -c -o $@ $<

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: %.proto | libraries
	@mkdir -p $(@D)
	$(call QUIET,PROTO) protoc --c_out=$(BUILD)/generated $<

# The samplers are compiled once for native code alone, and once for each runtime.
$(BUILD)/generated/%.full.o: bpf/programs/sampler.bpf.c Makefile | libraries
	@mkdir -p $(@D)
	$(call QUIET,BPF) $(CLANG) $(BPF_FLAGS) $(if $(filter-out sampler,$*),-DRUNTIME=$*) \
		-MMD -MP -c -o $@ $<

# It runs on the build machine, in a cross build too.
$(BUILD)/check_bpf_limits: scripts/check_bpf_limits.c Makefile
	@mkdir -p $(@D)
	$(call QUIET,LINK) $(CC_FOR_BUILD) -std=gnu11 $(WARNINGS) -o $@ $<

# Linking keeps BTF and drops DWARF.
$(BUILD)/generated/%.bpf.o: $(BUILD)/generated/%.full.o | $(BUILD)/check_bpf_limits
	@$(BUILD)/check_bpf_limits $<
	@$(BPFTOOL) gen object $@ $<

$(BUILD)/generated/sampler.skel.h: $(BUILD)/generated/sampler.bpf.o
	$(call QUIET,SKELETON) (echo '// NOLINTBEGIN' && \
		$(BPFTOOL) gen skeleton $< name sampler_bpf && echo '// NOLINTEND') > $@

include packaging/packaging.mk packaging/dist/dist.mk packaging/rpm/rpm.mk packaging/image.mk

clean:
	rm -rf $(BUILD)

snapshot:
	@scripts/install-packages build
	@scripts/as-owner $(MAKE) -s -j$(JOBS) all >&2
	@$(BUILD)/lsprofd --once $(ARGS)

-include tests/tests.mk
-include $(OBJECTS:.o=.d) $(wildcard $(BUILD)/generated/*.full.d)
