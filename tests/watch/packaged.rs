//! Debian's own daemons, with their units unchanged.

use std::thread;

use crate::app::App;
use crate::container::Container;

/// Answered by php-fpm's workers alone: FastCGI's FCGI_GET_VALUES.
const PHP: &str = r"unix:/run/php/php-fpm.sock --contains FCGI_MPXS_CONNS --send '\x01\x09\x00\x00\x00\x11\x00\x00\x0f\x00FCGI_MPXS_CONNS'";

fn each(apps: &[App], work: impl Fn(&App) + Sync) {
    thread::scope(|scope| {
        for app in apps {
            scope.spawn(|| work(app));
        }
    });
}

#[test]
fn debians_daemons_are_restarted_when_they_hang_and_at_no_other_time() {
    let Some(debian) = Container::boot() else {
        return;
    };
    let postgres = format!("postgresql@{}", debian.cluster());
    let php = debian.sh("basename /lib/systemd/system/php*-fpm.service .service");
    let watches = [
        ("nginx", "http://127.0.0.1/"),
        (&postgres, "postgres://127.0.0.1"),
        ("mariadb", "mysql://127.0.0.1"),
        ("redis-server", "redis://127.0.0.1"),
        (&php, PHP),
        ("ssh", "tcp://127.0.0.1:22 --contains SSH-2.0-"),
    ];
    // pg_ctl would give a hung server a minute.
    debian.sh("echo \"pg_ctl_options = '-t 10'\" >$(echo /etc/postgresql/*/main/pg_ctl.conf)");
    debian.sh(&format!(
        "systemctl enable --now nginx postgresql mariadb redis-server {php} ssh.socket"
    ));
    debian.until(&format!("systemctl is-active {postgres}"));
    let (_, said) = debian.run("health-watch add postgresql --command true");
    assert!(said.contains(&postgres), "{said}");

    // sshd shuts out a client that hangs up more often than once a second.
    for (name, check) in watches {
        debian.until(&format!("health-watch add {name} {check}"));
        debian.sh(&format!(
            "printf 'Interval=1500ms\\nTimeout=3s\\nRetries=2\\n' >>/etc/health-watch/{name}.conf
             health-watch add {name}"
        ));
    }
    let apps = watches.map(|(name, _)| App::new(&debian, name));
    let assert_undisturbed = || {
        for app in &apps {
            assert_eq!(app.await_health("healthy")["restart_count"], 0);
        }
    };

    // The others cannot reload; nor can Debian's sshd when a socket has started it.
    debian.sh(&format!("systemctl reload nginx {postgres} {php}"));
    assert_undisturbed();
    upgrade_nginx_in_place(&apps[0]);
    debian.sh("systemctl daemon-reexec");
    assert_undisturbed();
    debian.sh("DEBIAN_FRONTEND=noninteractive dpkg -i /root/*.deb");
    // The upgrade has started sshd without its socket.
    debian.sh("systemctl stop ssh; systemctl start ssh.socket");
    debian.until("health-probe tcp://127.0.0.1:22 --contains SSH-2.0-");
    assert_undisturbed();

    each(&apps, |app| {
        let invocation = app.invocation();
        app.sh("systemctl kill --signal=STOP APP");
        let status = app.await_status(|it| it["restart_count"] == 1 && it["health"] == "healthy");
        let reason = status["restarts"][0]["reason"].as_str().unwrap();
        assert!(reason.contains("timed out"), "{status}");
        assert_ne!(app.invocation(), invocation);
    });

    // One check would be enough to start sshd again.
    debian.sh("systemctl stop ssh");
    debian.sh("sleep 2; systemctl is-active ssh.socket");
    assert_eq!(apps[5].status()["health"], "stopped");
}

/// The main process changes, and the watcher stays.
fn upgrade_nginx_in_place(nginx: &App) {
    let watcher = || nginx.debian.show("health-watch@nginx", "InvocationID");
    let (before, old) = (watcher(), nginx.debian.show("nginx", "MainPID"));
    nginx.sh("/etc/init.d/nginx upgrade");
    nginx.until(&format!(
        "systemctl show -p MainPID nginx | grep -vE '=({old}|0)$'"
    ));
    assert_eq!(watcher(), before);
}
