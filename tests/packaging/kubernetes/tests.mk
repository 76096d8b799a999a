.PHONY: test-kubernetes run-kubernetes

NODE := $(BUILD)/packages/node-system-$(PACKAGE_KERNEL)
NODE_PACKAGES := apparmor, containerd, containernetworking-plugins, dbus, dnsmasq-base, docker.io, \
	iproute2, iptables, kmod, mount, podman, runc, socat

$(BUILD)/kubernetes/bin/kubelet:
	$(CONDA_INSTALL) $(abspath $(@D)/..) etcd kubernetes-client kubernetes-node kubernetes-server

# Container runtimes need the kernel's modules, which the other guests do without.
$(NODE)/vmlinuz: kernel = $(KERNEL_$(firstword $(subst -, ,$(PACKAGE_KERNEL))))
$(NODE)/vmlinuz: tests/packaging/make-root tests/packaging/kubernetes/tests.mk
	@rm -rf $(NODE)
	$< $(NODE) '$(NODE_PACKAGES)'
	scripts/unpack-packages $(NODE).kernel $(firstword $(kernel))/$(DEBIAN_ARCH_$(ARCH)) \
		$(lastword $(kernel))-$(DEBIAN_ARCH_$(ARCH))
	find $(NODE).kernel -path '*/lib/modules' -prune -exec cp -a {} $(NODE)/usr/lib \;
	chroot $(NODE) /sbin/depmod $$(ls $(NODE)/usr/lib/modules)
	cp $(NODE).kernel/boot/vmlinuz* $@ && rm -rf $(NODE).kernel

run-kubernetes: $(call image_file,$(ARCH)) $(NODE)/vmlinuz $(QEMU) $(BUILD)/packages/busybox
	@$(MAKE) -s -j1 $(HELM) $(BUILD)/kubernetes/bin/kubelet
	$(PYTEST) -v tests/packaging/kubernetes

test-kubernetes:
	@command -v micromamba >/dev/null || { echo 'This needs micromamba on the PATH.' >&2; exit 2; }
	@scripts/install-packages build test host vm dist image package-test
	@scripts/as-owner $(MAKE) -s -j$(JOBS) run-kubernetes
