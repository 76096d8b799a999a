.PHONY: test-packaging run-packaging

# The oldest kernel asks the most of the unit: it charges BPF maps to RLIMIT_MEMLOCK.
export PACKAGE_KERNEL ?= $(if $(filter x86_64,$(ARCH)),5.10,6.1)-$(ARCH)

$(BUILD)/packages/system/wanted: $(DEB) tests/packaging/make-root
	tests/packaging/make-root $(@D) "$$(dpkg-deb --field $< Depends)"

HELM := $(BUILD)/helm/bin/helm
HAS_HELM := $(or $(wildcard $(HELM)),$(shell command -v micromamba))

$(HELM):
	$(CONDA_INSTALL) $(abspath $(@D)/..) kubernetes-helm=4

guest-parts run-packaging: $(if $(HAS_HELM),$(HELM))

run-packaging: all $(BUILD)/packages/system/wanted $(BUILD)/kernels/$(PACKAGE_KERNEL) $(QEMU)
	@test -n '$(HAS_HELM)' || echo 'WARNING: without micromamba, the chart is not tested' >&2
	$(PYTEST) $(if $(HAS_HELM),,--ignore tests/packaging/test_chart.py) \
		--ignore tests/packaging/kubernetes tests/packaging

test-packaging:
	@scripts/install-packages build test host vm package package-test
	@scripts/as-owner $(MAKE) -s -j$(JOBS) run-packaging

include tests/packaging/kubernetes/tests.mk
