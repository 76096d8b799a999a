.PHONY: test-packaging run-packaging test-dist portable-parts run-portable test-engines run-engines

# The oldest kernel asks the most of the unit: it charges BPF maps to RLIMIT_MEMLOCK.
export PACKAGE_KERNEL ?= $(if $(filter x86_64,$(ARCH)),5.10,6.1)-$(ARCH)

$(BUILD)/packages/system/wanted: $(DEB) tests/packaging/make-root
	tests/packaging/make-root $(@D) "$$(dpkg-deb --field $< Depends)"

HELM := $(BUILD)/helm/bin/helm
HAS_HELM := $(or $(wildcard $(HELM)),$(shell command -v micromamba))

$(HELM):
	flock "$$(command -v micromamba)" $(CONDA_INSTALL) $(abspath $(@D)/..) kubernetes-helm=4

guest-parts run-packaging: $(if $(HAS_HELM),$(HELM))

run-packaging: all $(BUILD)/packages/system/wanted $(BUILD)/kernels/$(PACKAGE_KERNEL) $(QEMU)
	@test -n '$(HAS_HELM)' || echo 'WARNING: without micromamba, the chart is not tested' >&2
	$(PYTEST) $(if $(HAS_HELM),,--ignore tests/packaging/test_chart.py) \
		--ignore tests/packaging/kubernetes --ignore tests/packaging/portable tests/packaging

test-packaging:
	@scripts/install-packages build test host vm package package-test
	@scripts/as-owner $(MAKE) -s -j$(JOBS) run-packaging

# Systems with nothing but glibc, or libcurl too, for the portable program. Those of a bare glibc are
# the builds of CentOS 7 and of RHEL 8's and 9's rebuilds.
export BARE_ROOTS ?= bookworm trixie glibc-2.17 bullseye+libcurl3-gnutls
ALL_BARE_ROOTS := $(BARE_ROOTS) glibc-2.28 glibc-2.34 bookworm+libcurl4 trixie+libcurl4t64
CONDA_ARCH_x86_64 := 64
CONDA_ARCH_arm64 := aarch64
PORTABLE_TESTS := $(addprefix tests/packaging/portable/test_,roots.py tarball.py rpm.py)

$(BUILD)/roots/glibc-%:
	flock "$$(command -v micromamba)" $(CONDA_INSTALL) $(abspath $@).conda --no-deps \
		sysroot_linux-$(CONDA_ARCH_$(ARCH))=$*
	cp -a $@.conda/*-conda-linux-gnu/sysroot $@ && rm -rf $@.conda

$(BUILD)/roots/%:
	scripts/unpack-packages $@ $(firstword $(subst +, ,$*))/$(DEBIAN_ARCH_$(ARCH)) base-files libc6 \
		$(word 2,$(subst +, ,$*))

$(BUILD)/packages/rpm-system/wanted: tests/packaging/make-root
	tests/packaging/make-root $(@D) 'rpm, passwd, libcurl4'

portable-parts: $(call dist_files,$(ARCH)) $(call rpm_file,$(ARCH)) $(BARE_ROOTS:%=$(BUILD)/roots/%) \
	$(BUILD)/packages/rpm-system/wanted

run-portable: all portable-parts
	$(PYTEST) -n 2 $(PORTABLE_TESTS)

test-dist:
	@scripts/install-packages build test host vm dist rpm package-test
	@scripts/as-owner $(MAKE) -s -j$(JOBS) portable-parts BARE_ROOTS='$(ALL_BARE_ROOTS)' all \
		$(call dist_files,$(OTHER_ARCH)) $(BUILD)/kernels/$(PACKAGE_KERNEL) $(QEMU)
	BARE_ROOTS='$(ALL_BARE_ROOTS)' scripts/as-owner $(PYTEST) tests/packaging/portable
	@PORTABLE=1 scripts/as-owner $(MAKE) -s -j$(JOBS) run-vm GUESTS='not judges'

ENGINES := podman, crun, uidmap, docker.io, rootlesskit, dbus-user-session, mount

$(BUILD)/packages/engines/wanted: $(DEB) tests/packaging/make-root
	tests/packaging/make-root $(@D) "$$(dpkg-deb --field $< Depends), $(ENGINES)"

run-engines: all $(BUILD)/packages/engines/wanted $(BUILD)/kernels/$(PACKAGE_KERNEL) $(QEMU)
	PYTHONPATH=tests/packaging $(PYTEST) tests/engines

test-engines:
	@scripts/install-packages build test host vm package
	@scripts/as-owner $(MAKE) -s -j$(JOBS) run-engines

include tests/packaging/kubernetes/tests.mk
