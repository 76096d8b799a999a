# Installing, and the Debian package. docs/install.md describes both.

.PHONY: install uninstall deb reference

# The daemon reads /etc. Any other prefix than the system's gets a configuration of its own, which
# the unit names.
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),,$(PREFIX))/etc
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
ZSHDIR ?= $(DATADIR)/zsh/site-functions
# It compiles the generator, which runs during the build, even a cross build.
CC_FOR_BUILD ?= cc

SHARE = $(BUILD)/share
GENERATOR = $(SHARE)/generate
SHARED_TEXTS = $(addprefix $(SHARE)/lsprofd.,8 bash zsh fish)

all: $(SHARED_TEXTS)

$(GENERATOR): packaging/generate.c daemon/config/command_table.c daemon/common/log.h \
		$(addprefix daemon/config/,command_table.h option_entry.h option_list.h)
	@mkdir -p $(@D)
	$(call QUIET,CC) $(CC_FOR_BUILD) -std=gnu11 -D_GNU_SOURCE -I. $(WARNINGS) $(CPPFLAGS_FOR_BUILD) \
		$(CFLAGS_FOR_BUILD) $(LDFLAGS_FOR_BUILD) -o $@ $(filter %.c,$^)

$(SHARE)/lsprofd.8: packaging/lsprofd.8.in $(GENERATOR) Makefile
	$(call QUIET,GEN) sed 's/@VERSION@/$(VERSION)/' $< | $(GENERATOR) roff >$@

$(SHARE)/lsprofd.%: packaging/completions/lsprofd.% $(GENERATOR)
	$(call QUIET,GEN) $(GENERATOR) $* <$< >$@

# The page is committed, and tests/packaging/test_help.py fails if it is stale.
reference: $(GENERATOR)
	$< markdown <packaging/reference.md.in >docs/reference.md

TO_PROGRAM = $(DESTDIR)$(BINDIR)/lsprofd
# The program finds it from its own place.
TO_LIBRARY = $(DESTDIR)$(dir $(BINDIR:/=))lib/lsprofd/$(HEAP_LIBRARY)
TO_CONFIG = $(DESTDIR)$(SYSCONFDIR)/lsprofd
TO_UNIT = $(DESTDIR)$(UNITDIR)/lsprofd.service
TO_SYSUSERS = $(DESTDIR)$(SYSUSERSDIR)/lsprofd.conf
TO_MANUAL = $(DESTDIR)$(DATADIR)/man/man8/lsprofd.8
TO_ALERTS = $(DESTDIR)$(DATADIR)/lsprofd/lsprofd-alerts.yml
TO_DASHBOARD = $(DESTDIR)$(DATADIR)/lsprofd/lsprofd-dashboard.json
TO_BASH = $(DESTDIR)$(DATADIR)/bash-completion/completions/lsprofd
TO_ZSH = $(DESTDIR)$(ZSHDIR)/_lsprofd
TO_FISH = $(DESTDIR)$(DATADIR)/fish/vendor_completions.d/lsprofd.fish

# Straight to its place, so that `sudo make install` leaves no file of root's in the checkout.
install_text = text=$$($(1)) && install -D -m 644 /dev/null "$(2)" && printf '%s\n' "$$text" >"$(2)"
with_paths = sed -e 's|/usr/bin/lsprofd|$(BINDIR)/lsprofd|' \
	-e 's|=/etc/lsprofd/|=$(SYSCONFDIR)/lsprofd/|' packaging/$(1)

install: $(BUILD)/lsprofd $(BUILD)/$(HEAP_LIBRARY) $(SHARED_TEXTS)
	install -D -m 755 $< "$(TO_PROGRAM)"
	install -D -m 644 $(BUILD)/$(HEAP_LIBRARY) "$(TO_LIBRARY)"
	install -D -m 644 packaging/lsprofd.sysusers "$(TO_SYSUSERS)"
	install -D -m 644 packaging/lsprofd-alerts.yml "$(TO_ALERTS)"
	install -D -m 644 packaging/lsprofd-dashboard.json "$(TO_DASHBOARD)"
	@$(call install_text,$(call with_paths,lsprofd.service),$(TO_UNIT))
	install -D -m 644 $(SHARE)/lsprofd.8 "$(TO_MANUAL)"
	install -D -m 644 $(SHARE)/lsprofd.bash "$(TO_BASH)"
	install -D -m 644 $(SHARE)/lsprofd.zsh "$(TO_ZSH)"
	install -D -m 644 $(SHARE)/lsprofd.fish "$(TO_FISH)"
	@[ -d "$(TO_CONFIG)/conf.d" ] || install -d "$(TO_CONFIG)/conf.d"
	@[ -e "$(TO_CONFIG)/lsprofd.conf" ] || [ -L "$(TO_CONFIG)/lsprofd.conf" ] || \
		install -m 644 packaging/lsprofd.conf "$(TO_CONFIG)"

# A configuration that was changed stays, as do the history and the user.
uninstall:
	rm -f "$(TO_PROGRAM)" "$(TO_UNIT)" "$(TO_SYSUSERS)" "$(TO_MANUAL)" "$(TO_BASH)" "$(TO_ZSH)" \
		"$(TO_FISH)" "$(TO_LIBRARY)" "$(TO_ALERTS)" "$(TO_DASHBOARD)"
	@! cmp -s packaging/lsprofd.conf "$(TO_CONFIG)/lsprofd.conf" || rm "$(TO_CONFIG)/lsprofd.conf"
	@rmdir "$(dir $(TO_LIBRARY))" "$(DESTDIR)$(DATADIR)/lsprofd" "$(TO_CONFIG)/conf.d" "$(TO_CONFIG)" \
		2>/dev/null || true

DEB = $(BUILD)/lsprofd_$(VERSION)_$(ARCH:x86_64=amd64).deb
DEB_TREE = $(BUILD)/deb/lsprofd-$(VERSION)
PROJECT_SOURCES := Makefile LICENSE README.md CHANGELOG.md base bpf daemon docs packaging preload proto scripts symbolize
PROJECT_FILES := $(shell find $(wildcard $(PROJECT_SOURCES)))

# Debian's tools want debian/ at the top of a tree that they may clean, so they get a copy.
$(DEB): $(PROJECT_FILES)
	@rm -rf $(BUILD)/deb && mkdir -p $(DEB_TREE)
	@cp -R $(PROJECT_SOURCES) $(DEB_TREE) && mv $(DEB_TREE)/packaging/debian $(DEB_TREE)
	$(call QUIET,DEB) cd $(DEB_TREE) && env -u MAKEFLAGS -u MAKELEVEL -u BUILD \
		dpkg-buildpackage --no-sign --jobs=$(JOBS) >../log 2>&1 || { tail -n 40 ../log; exit 1; }
	@cp $(BUILD)/deb/$(@F) $@

deb:
	@scripts/install-packages build package
	@scripts/as-owner $(MAKE) -s $(DEB)
