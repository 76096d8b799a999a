# The container image, from the tarball of `make dist`. docs/rollout.md describes it.

.PHONY: image

image_file = $(BUILD)/lsprofd-$(VERSION)-image-$(1).tar

# buildah gets a store of its own. podman, docker and containerd all load this kind of archive.
$(call image_file,%): work = $(abspath $(BUILD))/image/$*
$(call image_file,%): $(BUILD)/$(call dist_name,%).tar.gz
	@rm -rf $(work) $@
	@packaging/make-image-root $(work)/root $< $(DEBIAN_ARCH_$*)
	$(call QUIET,IMAGE) buildah --root $(work)/store --runroot $(work)/run --storage-driver vfs \
		build --quiet --isolation chroot --platform linux/$(DEBIAN_ARCH_$*) --timestamp $(DIST_TIME) \
		--build-arg VERSION=$(VERSION) --file $(abspath packaging/Dockerfile) \
		--tag docker-archive:$@:localhost/lsprofd:$(VERSION) $(work)/root >/dev/null
	@rm -rf $(work)

# It is always made anew, to take in Debian's security updates.
image: ARCHS ?= $(ARCH)
image: files = $(foreach arch,$(ARCHS),$(call image_file,$(arch)))
image:
	@$(call archs_check,$(ARCHS))
	@scripts/install-packages build dist image
	@rm -f $(files)
	@scripts/as-owner $(MAKE) -s -j$(JOBS) $(files)
	@ls $(files)
