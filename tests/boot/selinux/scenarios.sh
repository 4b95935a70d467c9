# shellcheck shell=bash
# shellcheck disable=SC2154,SC2034  # The rig's variables.
# A guest with Debian's SELinux policy, enforcing.

readonly SELINUX_PACKAGES=selinux-policy-default,policycoreutils,selinux-utils,procps

make_selinux_debian() {
    debian_root "$release" "$PACKAGES,$SELINUX_PACKAGES" "$1/root"
    rm -rf "$1"/root/usr/lib/modules/*/kernel "$1"/root/boot/*
}

# Leaves a labelled machine running.
selinux_machine() {
    local selinux='lsm=capability,selinux audit=1'
    bootstrap
    cached "$release-selinux" "$PACKAGES,$SELINUX_PACKAGES" make_selinux_debian
    truncate -s 2G root.img
    mkfs.ext4 -q root.img
    mount_root
    cp -a "$cached/root/." disk
    make_guest disk
    install_product disk
    in_root disk systemctl -q disable health-checker.service

    options="$selinux enforcing=0"
    power_on
    holds 'setfiles -F /etc/selinux/default/contexts/files/file_contexts /'
    power_off
    sed -i 's/^SELINUX=.*/SELINUX=enforcing/' disk/etc/selinux/config
    options="$selinux enforcing=1"
    power_on
    holds 'systemctl start nginx'
    shows getenforce Enforcing
}

# nginx_runs_in DOMAIN
nginx_runs_in() { shows "ps -o label= -p \$(cat /run/nginx.pid)" ":$1:"; }

# wrap_nginx SETTING...
wrap_nginx() {
    local lines=('[Service]' Type=notify KillMode=mixed PIDFile= WatchdogSec=60s ExecStart=
        'ExecStart=/usr/bin/sd-healthcheck /usr/sbin/nginx -g "daemon off;"'
        Environment=SD_HEALTHCHECK_PROBE=http://127.0.0.1/ "$@")
    holds 'mkdir -p /etc/systemd/system/nginx.service.d'
    holds "printf '%s\n' ${lines[*]@Q} >/etc/systemd/system/nginx.service.d/wrap.conf"
    holds 'systemctl daemon-reload && systemctl restart nginx'
}

scenario_selinux() {
    selinux_machine
    nginx_runs_in httpd_t

    shows 'health-watch add nginx http://127.0.0.1/' 'is watched'
    holds 'echo Interval=1s >>/etc/health-watch/nginx.conf && health-watch add nginx'
    holds 'systemctl kill --signal=STOP nginx'
    holds "until health-watch status --json | grep '\"healthy\".*\"restart_count\":1'; do sleep 2; done"
    nginx_runs_in httpd_t

    # The watch and its list of restarts outlast a reboot.
    power_off
    power_on
    holds 'health-probe unit:nginx --timeout 5min'
    shows 'health-watch status' 'nginx +healthy' 'restarted .* timed out'
    not_logged 'ordering cycle'
    holds 'health-watch remove nginx'

    wrap_nginx
    nginx_runs_in httpd_t
    shows 'ps -o label= -C sd-healthcheck' :initrc_t:
    wrap_nginx NoNewPrivileges=yes
    nginx_runs_in httpd_t
}
