.PHONY: test-packaging run-packaging test-engines run-engines

# The oldest kernel asks the most of the unit: it charges BPF maps to RLIMIT_MEMLOCK.
export PACKAGE_KERNEL ?= $(if $(filter x86_64,$(ARCH)),5.10,6.1)-$(ARCH)

$(BUILD)/packages/system/wanted: $(DEB) tests/packaging/make-root
	tests/packaging/make-root $(@D) "$$(dpkg-deb --field $< Depends)"

run-packaging: all $(BUILD)/packages/system/wanted $(BUILD)/kernels/$(PACKAGE_KERNEL) $(QEMU)
	$(PYTEST) tests/packaging

test-packaging:
	@scripts/install-packages build test host vm package package-test
	@scripts/as-owner $(MAKE) -s -j$(JOBS) run-packaging

ENGINES := podman, crun, uidmap, docker.io, rootlesskit, dbus-user-session, mount

$(BUILD)/packages/engines/wanted: $(DEB) tests/packaging/make-root
	tests/packaging/make-root $(@D) "$$(dpkg-deb --field $< Depends), $(ENGINES)"

run-engines: all $(BUILD)/packages/engines/wanted $(BUILD)/kernels/$(PACKAGE_KERNEL) $(QEMU)
	PYTHONPATH=tests/packaging $(PYTEST) tests/engines

test-engines:
	@scripts/install-packages build test host vm package
	@scripts/as-owner $(MAKE) -s -j$(JOBS) run-engines
