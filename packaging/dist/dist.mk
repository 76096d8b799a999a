# The portable tarball. docs/install.md describes it.

.PHONY: dist

OLDEST_GLIBC := 2.17
DIST = $(BUILD)/dist
dist_name = lsprofd-$(VERSION)-linux-$(1)
sources_name = lsprofd-$(VERSION)-sources-$(1)

# Nothing comes from the caller's flags, the clock or the folder, so the bytes are always the same.
DIST_TIME = $(shell dpkg-parsechangelog -l packaging/debian/changelog -S Timestamp)
DIST_CC = $(CLANG) --target=$(TRIPLE_$*) --sysroot=$(abspath $(DIST)/$*/sysroot)
DIST_CFLAGS = -O2 -fPIE -fstack-protector-strong -D_FORTIFY_SOURCE=2 -ffunction-sections \
	-fdata-sections $(if $(filter x86_64,$*),-fstack-clash-protection)
DIST_LDFLAGS := -fuse-ld=lld -static-libgcc -Wl,-z,relro,-z,now,-z,defs,--as-needed,--gc-sections \
	-Wl,--build-id=sha1,--strip-debug
# Usage: $(call archive,PARENT,FOLDER)
archive = tar -c -C $(1) --format=gnu --sort=name --mtime=@$(DIST_TIME) --owner=0 --group=0 \
	--numeric-owner --mode=u=rwX,go=rX,a-s --hard-dereference --use-compress-program='gzip -n' -f $@ $(2)

# The objects go with the sysroot, whose headers keep the dates that Debian gave them.
$(DIST)/%/sysroot/libraries: packaging/dist/make-sysroot packaging/dist/libraries
	@rm -rf $(DIST)/$*
	$(call QUIET,SYSROOT) $< $(DIST)/$* $(DEBIAN_ARCH_$*) $(TRIPLE_$*) \
		$(DIST_CC) $(DIST_CFLAGS) -fuse-ld=lld -static-libgcc -Qunused-arguments

# The make that the next rule starts. It links the archives by name, so it notices a changed one.
ifdef DIST_ARCHIVES
$(BUILD)/lsprofd: $(BUILD)/objects/packaging/dist/old_glibc.o $(sort $(wildcard $(DIST_ARCHIVES)/*.a))
$(OBJECTS) $(BUILD)/$(HEAP_LIBRARY): packaging/dist/dist.mk
endif

$(BUILD)/$(call dist_name,%).tar.gz: top = $(DIST)/$*/$(call dist_name,$*)
$(BUILD)/$(call dist_name,%).tar.gz: $(DIST)/%/sysroot/libraries $(PROJECT_FILES) \
		$(wildcard $(DIST)/*/sysroot/archives/*.a)
	@rm -rf $(DIST)/$*/stage $(top)
	@env -u BINDIR -u SYSCONFDIR -u DATADIR -u UNITDIR -u SYSUSERSDIR -u ZSHDIR \
		$(MAKE) install BUILD=$(DIST)/$* DESTDIR=$(DIST)/$*/stage PREFIX=/usr/local \
		CC='$(DIST_CC)' CFLAGS='$(DIST_CFLAGS)' CPPFLAGS=-DLIBMHD_IS_LINKED PACKAGE_FLAGS= \
		LDFLAGS='$(DIST_LDFLAGS)' LIBS='-ldl -pthread' DIST_ARCHIVES=$(DIST)/$*/sysroot/archives
	@mv $(DIST)/$*/stage/usr/local $(top) && mv $(DIST)/$*/stage/etc $(top)
	@packaging/dist/check-needs $(OLDEST_GLIBC) $(top)/bin/lsprofd $(top)/lib/lsprofd/$(HEAP_LIBRARY)
	@packaging/dist/write-notices $(DIST)/$* $(call sources_name,$*).tar.gz $(top)/share/licenses/lsprofd
	@cp LICENSE $(top)/share/licenses/lsprofd
	@mkdir -p $(top)/share/doc/lsprofd && cp -R README.md CHANGELOG.md docs $(top)/share/doc/lsprofd
	@cd $(top) && find bin lib share -type f | LC_ALL=C sort >MANIFEST
	@install -m 755 packaging/dist/install $(top)
	$(call QUIET,TAR) $(call archive,$(DIST)/$*,$(call dist_name,$*))

# What the LGPL asks to be offered beside a program that has such libraries linked in.
$(BUILD)/$(call sources_name,%).tar.gz: top = $(DIST)/$*/$(call sources_name,$*)
$(BUILD)/$(call sources_name,%).tar.gz: $(DIST)/%/sysroot/libraries $(PROJECT_FILES)
	@rm -rf $(top) && mkdir $(top) && cp -R $(PROJECT_SOURCES) $(top)
	@cp -R $(DIST)/$*/sources $(top)/libraries
	$(call QUIET,TAR) $(call archive,$(DIST)/$*,$(call sources_name,$*))

dist_files = $(foreach arch,$(1),$(BUILD)/$(call dist_name,$(arch)).tar.gz \
	$(BUILD)/$(call sources_name,$(arch)).tar.gz)
archs_check = $(if $(filter-out x86_64 arm64,$(1)),$(error ARCHS takes x86_64 and arm64, not $(1)))

dist: ARCHS ?= x86_64 arm64
dist:
	@$(call archs_check,$(ARCHS))
	@scripts/install-packages build dist
	@scripts/as-owner $(MAKE) -s -j$(JOBS) $(call dist_files,$(ARCHS))
	@ls $(call dist_files,$(ARCHS))
