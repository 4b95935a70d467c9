# One spec for openSUSE, Fedora and EL. "make dist" fills in the version.

# rustc cannot link the C parts of ring after GCC's link-time optimisation.
%global _lto_cflags %{nil}
%global layout family=%{?suse_version:suse} prefix=%{_prefix} sbindir=%{_sbindir} libexecdir=%{_libexecdir} unitdir=%{_unitdir} mandir=%{_mandir} docdir=%{_docdir}/%{name}

Name:           healthbox
Version:        @VERSION@
Release:        1%{?dist}
Summary:        Health checks for systemd services
# Ours, then those of the crates in the binary.
License:        BSD-3-Clause AND Apache-2.0 AND ISC AND MIT AND Unicode-3.0
Group:          System/Monitoring
Source0:        %{name}-%{version}.tar.gz
BuildRequires:  cargo >= 1.85
BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  rust >= 1.85
BuildRequires:  systemd-rpm-macros
Recommends:     ca-certificates
# That package's versions are 1.x.
Provides:       systemd-healthcheck = 2
Obsoletes:      systemd-healthcheck < 2

%description
health-watch checks any service, and restarts it when it is unhealthy.
sd-healthcheck runs a service and turns a health check into systemd's
readiness and watchdog messages. health-probe checks HTTP, gRPC, sockets,
units and mounts. sd-notify-test tries a Type=notify program without systemd.

This package enables and starts nothing.

%package boot
Summary:        Boot health check with automatic rollback
License:        BSD-3-Clause
Group:          System/Boot
BuildArch:      noarch
Requires:       %{name} = %{version}
Requires:       systemd
# The admin chooses, so that package is not obsoleted. MicroOS's base pattern requires its name.
Conflicts:      health-checker
%if 0%{?suse_version}
Provides:       health-checker = %{version}
%endif
%{?systemd_ordering}

%description boot
health-checker checks the machine as it starts. After a failure it retries,
returns to the last boot entry or snapshot that worked, or stops.

It does nothing until health-checker.service is enabled.

%prep
%setup -q
# In the debug sources, an executable file that starts with "#![" would be taken for a script.
find . -name '*.rs' -executable -exec chmod a-x {} +

%build
# The cargo macros differ from one distribution to the next.
export CARGO_HOME="$PWD/cargo-home" CARGO_NET_OFFLINE=true
export CARGO_PROFILE_RELEASE_DEBUG="${CARGO_PROFILE_RELEASE_DEBUG:-true}"
make build

%install
make install DESTDIR=%{buildroot} %{layout}
install -m 644 -t %{buildroot}%{_docdir}/%{name} ./*.md docs/*.md

%check
make check

%preun
# The watched services go on running.
if [ "$1" -eq 0 ]; then
    systemctl --no-reload disable health-watch@.service || :
    if [ -d /run/systemd/system ]; then systemctl stop 'health-watch@*.service' || :; fi
fi

# Presets are applied on the first install. Nothing is ever started or restarted.
%if 0%{?suse_version}
%pre boot
%service_add_pre health-checker.service

%post boot
%service_add_post health-checker.service

%postun boot
%service_del_postun_without_restart health-checker.service
%else
%post boot
%systemd_post health-checker.service
%endif

%preun boot
# Not the usual macro: it stops the unit, and with it all that needs boot-complete.target.
if [ "$1" -eq 0 ]; then
    %{_prefix}/lib/healthbox/before-removal || :
fi

%triggerpostun boot -- %{name}-boot < 0.2.0
# That release owned this file, so rpm has just set an edited one aside.
if [ ! -e %{_sysconfdir}/kernel/tries ] && [ -e %{_sysconfdir}/kernel/tries.rpmsave ]; then
    mv %{_sysconfdir}/kernel/tries.rpmsave %{_sysconfdir}/kernel/tries
fi

%files
%license LICENSE THIRD-PARTY-LICENSES
%doc %{_docdir}/%{name}
%{_bindir}/healthbox
%{_bindir}/health-probe
%{_bindir}/health-watch
%{_bindir}/sd-healthcheck
%{_bindir}/sd-notify-test
%{_unitdir}/health-watch@.service
%{_prefix}/lib/systemd/user/health-watch@.service
%{_mandir}/man1/healthbox.1*
%{_mandir}/man1/health-probe.1*
%{_mandir}/man1/health-watch.1*
%{_mandir}/man1/sd-healthcheck.1*
%{_mandir}/man1/sd-notify-test.1*
%{_mandir}/man5/health-watch.conf.5*
%dir %{_datadir}/bash-completion
%dir %{_datadir}/bash-completion/completions
%{_datadir}/bash-completion/completions/healthbox
%{_datadir}/bash-completion/completions/health-probe
%{_datadir}/bash-completion/completions/health-watch
%{_datadir}/bash-completion/completions/sd-healthcheck
%{_datadir}/bash-completion/completions/sd-notify-test
%dir %{_datadir}/fish
%dir %{_datadir}/fish/vendor_completions.d
%{_datadir}/fish/vendor_completions.d/healthbox.fish
%{_datadir}/fish/vendor_completions.d/health-probe.fish
%{_datadir}/fish/vendor_completions.d/health-watch.fish
%{_datadir}/fish/vendor_completions.d/sd-healthcheck.fish
%{_datadir}/fish/vendor_completions.d/sd-notify-test.fish
%dir %{_datadir}/zsh
%dir %{_datadir}/zsh/site-functions
%{_datadir}/zsh/site-functions/_healthbox

%files boot
%{_sbindir}/health-checker
%{_unitdir}/health-checker.service
%{_unitdir}/health-checker-ostree.service
%dir %{_prefix}/lib/systemd/system-preset
%{_prefix}/lib/systemd/system-preset/99-healthbox.preset
%dir %{_prefix}/lib/kernel
%dir %{_prefix}/lib/kernel/install.d
%{_prefix}/lib/kernel/install.d/99-health-checker.install
%dir %{_libexecdir}/health-checker
%dir %{_prefix}/lib/healthbox
%{_prefix}/lib/healthbox/before-removal
%{_prefix}/lib/healthbox/reboot-if-stuck
%{_unitdir}/health-checker-disarm.service
%{_unitdir}/health-checker-stuck.service
%dir %{_unitdir}/emergency.target.wants
%{_unitdir}/emergency.target.wants/health-checker-stuck.service
%dir %{_unitdir}/multi-user.target.wants
%{_unitdir}/multi-user.target.wants/health-checker-disarm.service
%dir %{_prefix}/lib/dracut
%dir %{_prefix}/lib/dracut/modules.d
%dir %{_prefix}/lib/dracut/modules.d/50health-checker
%{_prefix}/lib/dracut/modules.d/50health-checker/module-setup.sh
%if 0%{?suse_version}
%dir %{_sysconfdir}/grub.d
%config(noreplace) %{_sysconfdir}/grub.d/83_health_checker
%endif
%config(noreplace) %{_sysconfdir}/health-checker.conf
%{_mandir}/man5/health-checker.conf.5*
%{_mandir}/man8/health-checker.8*
%{_datadir}/bash-completion/completions/health-checker
%{_datadir}/fish/vendor_completions.d/health-checker.fish

%changelog
* @RPM_DATE@ healthbox maintainers <maintainers@healthbox.example> - @VERSION@-1
- Package healthbox @VERSION@.
