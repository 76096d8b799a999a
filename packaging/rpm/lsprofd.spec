# `make rpm` makes this package from the portable tarball, and defines lsprofd_version, top and license_list.
# No macro of systemd's is used, so that it builds on any distribution.

# The program is finished. Its symbols stay, so that lsprofd's own stacks have names.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w9.gzdio
# The heap library is for LD_PRELOAD, and no library to link with.
%global __provides_exclude_from /lsprofd/

Name: lsprofd
Version: %{lsprofd_version}
Release: 1
Summary: Continuous profiler for whole Linux hosts
License: %{license_list}
Group: Development/Tools
Packager: The lsprofd project <maintainers@lsprofd.example>
Source0: %{top}.tar.gz
ExclusiveArch: x86_64 aarch64
# It is loaded at its first use, so rpmbuild cannot see it.
Requires: libcurl.so.4()(64bit)
Recommends: ca-certificates
Requires(pre): /usr/bin/getent /usr/sbin/groupadd /usr/sbin/useradd

%description
lsprofd samples every CPU and unwinds the stacks in the kernel, also in
programs that have no frame pointers and in processes that live for a
millisecond. It names them on the host, with lines and inlined calls.

As a service it keeps a history on disk and pushes it to a backend. It also
takes single snapshots, and shows them or the history as tables, flame graphs,
timelines or annotated source. It needs Linux 5.10 or later with BTF.

%prep
%setup -q -n %{top}

%build
sed -i 's|/usr/local/|/usr/|' lib/systemd/system/lsprofd.service
gzip -9n share/man/man8/lsprofd.8

%install
mkdir -p %{buildroot}/usr
cp -a bin lib share %{buildroot}/usr
cp -a etc %{buildroot}

# The user of lsprofd.sysusers, made by the tools that every RPM distribution has.
%pre
getent group lsprofd >/dev/null || groupadd -r lsprofd
getent passwd lsprofd >/dev/null ||
	useradd -r -g lsprofd -M -d /var/lib/lsprofd -s /usr/sbin/nologin -c 'Continuous profiler' lsprofd

# The operator sets a URL first, and then starts it.
%post
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || :
fi

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
	systemctl disable --quiet --now lsprofd.service || :
fi

# An upgrade restarts a service that runs. Removal leaves the history and the user.
%postun
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || :
	[ "$1" = 0 ] || systemctl try-restart lsprofd.service || :
fi

%files
%dir /etc/lsprofd
%dir /etc/lsprofd/conf.d
%config(noreplace) /etc/lsprofd/lsprofd.conf
/usr/bin/lsprofd
/usr/lib/lsprofd
/usr/lib/systemd/system/lsprofd.service
/usr/lib/sysusers.d/lsprofd.conf
/usr/share/bash-completion
/usr/share/fish
/usr/share/lsprofd
/usr/share/zsh
%doc /usr/share/doc/lsprofd
%doc /usr/share/man/man8/lsprofd.8.gz
%license /usr/share/licenses/lsprofd

%changelog
* Fri Dec 25 2026 The lsprofd project <maintainers@lsprofd.example> - 0.1.0-1
- First release.
