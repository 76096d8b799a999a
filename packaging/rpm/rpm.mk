# The RPM, which has the portable tarball's files. docs/install.md describes it.

.PHONY: rpm

rpm_file = $(BUILD)/lsprofd-$(VERSION)-1.$(1:arm64=aarch64).rpm
# RPM has no word for the public domain.
LICENSE_LIST = $(shell awk '/^[a-z]/ && $$4 != "public-domain" { print $$4 }' packaging/dist/libraries | \
	LC_ALL=C sort -u | paste -sd ' ' | sed 's/ / AND /g')

$(call rpm_file,x86_64): $(BUILD)/$(call dist_name,x86_64).tar.gz
$(call rpm_file,arm64): $(BUILD)/$(call dist_name,arm64).tar.gz
$(call rpm_file,x86_64) $(call rpm_file,arm64): packaging/rpm/lsprofd.spec
	@rm -rf $(RPM_TREE) && mkdir -p $(RPM_TREE)
	$(call QUIET,RPM) umask 022 && SOURCE_DATE_EPOCH=$(DIST_TIME) rpmbuild -bb $< --nodeps \
		--target $(RPM_ARCH)-linux -D '_topdir $(RPM_TREE)' -D '_dbpath $(RPM_TREE)/database' \
		-D '_sourcedir $(abspath $(BUILD))' -D 'lsprofd_version $(VERSION)' \
		-D 'top $(call dist_name,$(RPM_ARCH:aarch64=arm64))' -D 'license_list $(LICENSE_LIST)' \
		-D '_buildhost localhost' -D 'use_source_date_epoch_as_buildtime 1' \
		-D 'clamp_mtime_to_source_date_epoch 1' \
		>$(RPM_TREE)/log 2>&1 || { tail -n 40 $(RPM_TREE)/log; exit 1; }
	@cp $(RPM_TREE)/RPMS/$(RPM_ARCH)/$(@F) $@

RPM_ARCH = $(subst .,,$(suffix $(basename $@)))
RPM_TREE = $(abspath $(BUILD))/rpm/$(RPM_ARCH)
rpm_files = $(foreach arch,$(1),$(call rpm_file,$(arch)) $(BUILD)/$(call sources_name,$(arch)).tar.gz)

rpm: ARCHS ?= $(ARCH)
rpm:
	@$(call archs_check,$(ARCHS))
	@scripts/install-packages build dist rpm
	@scripts/as-owner $(MAKE) -s -j$(JOBS) $(call rpm_files,$(ARCHS))
	@ls $(call rpm_files,$(ARCHS))
