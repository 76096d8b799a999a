# Installing, and the Debian package. docs/service.md describes both.

.PHONY: install uninstall deb

# The daemon reads /etc. Any other prefix than the system's gets a configuration of its own, which
# the unit names.
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),,$(PREFIX))/etc
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
ZSHDIR ?= $(DATADIR)/zsh/site-functions
# The manual page and the completions are made of this. A cross build names an emulator here.
HELP_COMMAND ?= $(BUILD)/lsprofd --help

TO_PROGRAM = $(DESTDIR)$(BINDIR)/lsprofd
# The program finds it from its own place.
TO_LIBRARY = $(DESTDIR)$(dir $(BINDIR:/=))lib/lsprofd/$(HEAP_LIBRARY)
TO_CONFIG = $(DESTDIR)$(SYSCONFDIR)/lsprofd
TO_UNIT = $(DESTDIR)$(UNITDIR)/lsprofd.service
TO_SYSUSERS = $(DESTDIR)$(SYSUSERSDIR)/lsprofd.conf
TO_MANUAL = $(DESTDIR)$(DATADIR)/man/man8/lsprofd.8
TO_ALERTS = $(DESTDIR)$(DATADIR)/lsprofd/lsprofd-alerts.yml
TO_BASH = $(DESTDIR)$(DATADIR)/bash-completion/completions/lsprofd
TO_ZSH = $(DESTDIR)$(ZSHDIR)/_lsprofd
TO_FISH = $(DESTDIR)$(DATADIR)/fish/vendor_completions.d/lsprofd.fish

# Straight to its place, so that `sudo make install` leaves no file of root's in the checkout.
install_text = text=$$($(1)) && install -D -m 644 /dev/null "$(2)" && printf '%s\n' "$$text" >"$(2)"
from_help = $(HELP_COMMAND) | awk -v language=$(1) -f packaging/from-help.awk - packaging/$(2)
with_paths = sed -e 's|/usr/bin/lsprofd|$(BINDIR)/lsprofd|' \
	-e 's|=/etc/lsprofd/|=$(SYSCONFDIR)/lsprofd/|' packaging/$(1)

install: $(BUILD)/lsprofd $(BUILD)/$(HEAP_LIBRARY)
	install -D -m 755 $< "$(TO_PROGRAM)"
	install -D -m 644 $(BUILD)/$(HEAP_LIBRARY) "$(TO_LIBRARY)"
	install -D -m 644 packaging/lsprofd.sysusers "$(TO_SYSUSERS)"
	install -D -m 644 packaging/lsprofd-alerts.yml "$(TO_ALERTS)"
	@$(call install_text,$(call with_paths,lsprofd.service),$(TO_UNIT))
	@$(call install_text,$(call from_help,roff,lsprofd.8.in),$(TO_MANUAL))
	@sed -i 's/@VERSION@/$(VERSION)/' "$(TO_MANUAL)"
	@$(call install_text,$(call from_help,bash,completions/lsprofd.bash),$(TO_BASH))
	@$(call install_text,$(call from_help,zsh,completions/lsprofd.zsh),$(TO_ZSH))
	@$(call install_text,$(call from_help,fish,completions/lsprofd.fish),$(TO_FISH))
	@[ -d "$(TO_CONFIG)/conf.d" ] || install -d "$(TO_CONFIG)/conf.d"
	@[ -e "$(TO_CONFIG)/lsprofd.conf" ] || [ -L "$(TO_CONFIG)/lsprofd.conf" ] || \
		install -m 644 packaging/lsprofd.conf "$(TO_CONFIG)"

# A configuration that was changed stays, as do the history and the user.
uninstall:
	rm -f "$(TO_PROGRAM)" "$(TO_UNIT)" "$(TO_SYSUSERS)" "$(TO_MANUAL)" "$(TO_BASH)" "$(TO_ZSH)" \
		"$(TO_FISH)" "$(TO_LIBRARY)" "$(TO_ALERTS)"
	@! cmp -s packaging/lsprofd.conf "$(TO_CONFIG)/lsprofd.conf" || rm "$(TO_CONFIG)/lsprofd.conf"
	@rmdir "$(dir $(TO_LIBRARY))" "$(DESTDIR)$(DATADIR)/lsprofd" "$(TO_CONFIG)/conf.d" "$(TO_CONFIG)" \
		2>/dev/null || true

DEB = $(BUILD)/lsprofd_$(VERSION)_$(ARCH:x86_64=amd64).deb
DEB_TREE = $(BUILD)/deb/lsprofd-$(VERSION)
DEB_SOURCES := Makefile LICENSE README.md CHANGELOG.md base bpf daemon docs packaging preload proto scripts symbolize

# Debian's tools want debian/ at the top of a tree that they may clean, so they get a copy.
$(DEB): $(shell find $(wildcard $(DEB_SOURCES)))
	@rm -rf $(BUILD)/deb && mkdir -p $(DEB_TREE)
	@cp -R $(DEB_SOURCES) $(DEB_TREE) && mv $(DEB_TREE)/packaging/debian $(DEB_TREE)
	$(call QUIET,DEB) cd $(DEB_TREE) && env -u MAKEFLAGS -u MAKELEVEL -u BUILD \
		dpkg-buildpackage --no-sign --jobs=$(JOBS) >../log 2>&1 || { tail -n 40 ../log; exit 1; }
	@cp $(BUILD)/deb/$(@F) $@

deb:
	@scripts/install-packages build package
	@scripts/as-owner $(MAKE) -s $(DEB)
