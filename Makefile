# Every package is built by "make" and laid out by "make install": see docs/packaging.md.

CARGO ?= cargo
BINARY ?= $(or $(CARGO_TARGET_DIR),target)/$(addsuffix /,$(CARGO_BUILD_TARGET))release/healthbox
VERSION := $(shell sed -n '/^version = /{s/.*"\(.*\)"/\1/p;q;}' Cargo.toml)
TARBALL := dist/healthbox-$(VERSION).tar.gz

prefix = /usr/local
bindir = $(prefix)/bin
sbindir = $(prefix)/sbin
libexecdir = $(prefix)/libexec
datadir = $(prefix)/share
mandir = $(datadir)/man
docdir = $(datadir)/doc/healthbox
# kernel-install does not look under /usr/local, which may not even be mounted when systemd plans the boot.
systemdir = $(if $(filter /usr,$(prefix)),/usr/lib,/etc)
unitdir = $(systemdir)/systemd/system
userunitdir = $(systemdir)/systemd/user
presetdir = $(systemdir)/systemd/system-preset
kernelinstalldir = $(systemdir)/kernel/install.d
bashdir = $(datadir)/bash-completion/completions
fishdir = $(datadir)/fish/vendor_completions.d
zshdir = $(datadir)/zsh/site-functions
# Whose kernel and initrd hooks to install: debian, arch or suse. Fedora and EL need none of their own.
family = $(firstword $(filter debian arch suse,$(shell . /etc/os-release && echo $$ID $$ID_LIKE)))

SERVICE_APPLETS := sd-healthcheck health-probe health-watch sd-notify-test
DATA := install -D -m 644

.PHONY: build static test check lint demo test-boot test-stress test-packages bench version clean
.PHONY: install install-healthbox install-healthbox-boot install-hooks uninstall dist deb packages obs

build:
	$(CARGO) build --release --locked

static:
	scripts/static

test:
	$(CARGO) test --locked

# What package builds run: it needs only the binary and a shell.
check:
	tests/packages/smoke --binary "$(BINARY)"

lint:
	$(CARGO) fmt --check
	$(CARGO) clippy --locked --all-targets -- -D warnings
	$(CARGO) clippy --locked --all-targets --no-default-features -- -D warnings
	scripts/shell-scripts | xargs -d '\n' shellcheck --external-sources --source-path=SCRIPTDIR
	mandoc -Tlint -Wwarning man/*

demo:
	examples/demo.sh

test-boot:
	tests/boot/run

test-stress:
	tests/stress/run

test-packages:
	tests/packages/run

bench:
	benches/run
	benches/watch

version:
	@echo $(VERSION)

clean:
	$(CARGO) clean
	rm -rf dist

install: install-healthbox install-healthbox-boot

# $(call link_applet,NAME,DIR). Links are relative, so they also hold under DESTDIR.
define link_applet
install -d "$(DESTDIR)$2" "$(DESTDIR)$(bashdir)" "$(DESTDIR)$(fishdir)"
ln -sfn "$$(realpath -sm --relative-to="$2" "$(bindir)/healthbox")" "$(DESTDIR)$2/$1"
ln -sfn healthbox "$(DESTDIR)$(bashdir)/$1"
ln -sfn healthbox.fish "$(DESTDIR)$(fishdir)/$1.fish"

endef

# $(call install_caller,FILE,DIR[,NAME]), for a file that may name an applet's link.
define install_caller
install -D -m $(if $(shell test -x $1 && echo yes),755,644) $1 "$(DESTDIR)$2/$(or $3,$(notdir $1))"
sed -i -e 's|/usr/sbin/health-checker|$(sbindir)/health-checker|' \
	-e 's|/usr/bin/health-watch|$(bindir)/health-watch|' "$(DESTDIR)$2/$(or $3,$(notdir $1))"
endef

# $(call install_wanted,UNIT,TARGET), for a unit that its own conditions turn on and off.
define install_wanted
$(call install_caller,$1,/usr/lib/systemd/system)
install -d "$(DESTDIR)/usr/lib/systemd/system/$2.wants"
ln -sfn ../$(notdir $1) "$(DESTDIR)/usr/lib/systemd/system/$2.wants/$(notdir $1)"
endef

install_pages = $(foreach page,$(wildcard $1),\
	$(DATA) -t "$(DESTDIR)$(mandir)/man$(subst .,,$(suffix $(page)))" $(page) &&) true

install-healthbox:
	install -D -m 755 "$(BINARY)" "$(DESTDIR)$(bindir)/healthbox"
	$(foreach applet,$(SERVICE_APPLETS),$(call link_applet,$(applet),$(bindir)))
	$(call install_caller,systemd/health-watch@.service,$(unitdir))
	$(call install_caller,systemd/health-watch@.service,$(userunitdir))
	$(call install_pages,man/*.1 man/health-watch.conf.5)
	$(DATA) completions/healthbox.bash "$(DESTDIR)$(bashdir)/healthbox"
	$(DATA) completions/healthbox.fish "$(DESTDIR)$(fishdir)/healthbox.fish"
	$(DATA) completions/healthbox.zsh "$(DESTDIR)$(zshdir)/_healthbox"
	$(DATA) -t "$(DESTDIR)$(docdir)/examples" systemd/example.service

# The configuration is read from /etc whatever the prefix, and is never overwritten.
install-healthbox-boot: install-hooks
	$(call link_applet,health-checker,$(sbindir))
	$(call install_caller,systemd/health-checker.service,$(unitdir))
	$(call install_caller,systemd/health-checker-ostree.service,$(unitdir))
	$(DATA) -t "$(DESTDIR)$(presetdir)" systemd/99-healthbox.preset
	$(call install_caller,etc/99-health-checker.install,$(kernelinstalldir))
	install -d "$(DESTDIR)$(libexecdir)/health-checker"
	[ -e "$(DESTDIR)/etc/health-checker.conf" ] || $(DATA) -t "$(DESTDIR)/etc" etc/health-checker.conf
	$(call install_pages,man/health-checker.conf.5 man/*.8)

# Other programs look for these in fixed places, so the prefix does not apply.
install-hooks:
	$(call install_caller,scripts/before-removal,/usr/lib/healthbox)
	$(call install_caller,early-boot/reboot-if-stuck,/usr/lib/healthbox)
	$(call install_wanted,early-boot/health-checker-stuck.service,emergency.target)
	$(call install_wanted,early-boot/health-checker-disarm.service,multi-user.target)
	$(call install_caller,early-boot/dracut/module-setup.sh,/usr/lib/dracut/modules.d/50health-checker)
ifeq ($(family),debian)
	$(call install_caller,early-boot/kernel-hook,/etc/kernel/postinst.d,zzz-health-checker)
	$(call install_caller,early-boot/kernel-hook,/etc/kernel/postrm.d,zzz-health-checker)
	$(call install_caller,early-boot/kernel-hook,/etc/initramfs/post-update.d,zzz-health-checker)
else ifeq ($(family),arch)
	$(call install_caller,early-boot/mkinitcpio/install,/usr/lib/initcpio/install,health-checker)
	$(call install_caller,early-boot/mkinitcpio/hook,/usr/lib/initcpio/hooks,health-checker)
	$(call install_caller,early-boot/mkinitcpio/health-checker.conf,/etc/mkinitcpio.conf.d)
	$(call install_caller,early-boot/pacman.hook,/usr/share/libalpm/hooks,zzz-health-checker.hook)
else ifeq ($(family),suse)
	$(call install_caller,early-boot/grub-snapshots,/etc/grub.d,83_health_checker)
endif

# The list of files comes from a second install, into a scratch directory.
uninstall:
	@[ -e "$(DESTDIR)$(bindir)/healthbox" ] || { \
		echo "There is no $(DESTDIR)$(bindir)/healthbox: give the variables that you gave to make install." >&2; exit 1; }
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
		$(MAKE) --silent install DESTDIR="$$scratch" BINARY=/dev/null && scripts/uninstall "$$scratch" "$(DESTDIR)"

dist:
	scripts/dist $(TARBALL)

# Both debs, quickly, from the binary that "make" built on this machine.
deb: build
	scripts/host-deb "$(BINARY)" dist

obs: dist
	obs/stage $(TARBALL) "$(or $(CHECKOUT),dist/obs)"

packages: dist
	scripts/packages $(TARBALL) dist
