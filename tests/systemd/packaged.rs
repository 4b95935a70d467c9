//! The wrapper in a drop-in for Debian's own units, under a real system manager.

use std::thread;
use std::time::Duration;

use crate::container::Container;

fn wrap(debian: &Container, unit: &str, check: &str, command: &str, more: &str) {
    let settings = format!(
        "[Service]\nType=notify\nKillMode=mixed\nWatchdogSec=4s\nEnvironment=\"SD_HEALTHCHECK_{check}\"\n\
         ExecStart=\nExecStart=/usr/bin/sd-healthcheck {command}\n{more}\n"
    );
    debian.write(
        &format!("/etc/systemd/system/{unit}.service.d/wrap.conf"),
        &settings,
    );
    debian.sh("systemctl daemon-reload");
}

fn outlives_a_reload(debian: &Container, unit: &str) {
    debian.sh(&format!("systemctl start {unit}"));
    let wrapper = debian.show(unit, "MainPID");
    debian.sh(&format!("systemctl reload {unit}"));
    thread::sleep(Duration::from_secs(5));
    assert_eq!(debian.show(unit, "MainPID"), wrapper);
    assert_eq!(debian.show(unit, "StatusText"), "Healthy");
}

#[test]
fn a_pid_file_that_would_be_fatal_is_refused_and_the_advice_works() {
    let Some(debian) = Container::boot() else {
        return;
    };
    let postgres = format!("postgresql@{}", debian.cluster());
    let units = [
        (
            "nginx",
            "PROBE=http://127.0.0.1/",
            "/usr/sbin/nginx -g 'daemon off;'",
        ),
        (
            &postgres,
            "PROBE=tcp://127.0.0.1:5432",
            "/usr/bin/pg_ctlcluster --skip-systemctl-redirect --foreground %i start",
        ),
    ];
    for (unit, check, command) in units {
        wrap(&debian, unit, check, command, "");
        assert_ne!(debian.run(&format!("systemctl start {unit}")).0, 0);
        assert_eq!(debian.show(unit, "ExecMainStatus"), "2");
        debian.until("journalctl -p err | grep 'sd-healthcheck.*PIDFile='");

        // A variable of the same name is not the setting.
        wrap(
            &debian,
            unit,
            check,
            command,
            "PIDFile=\nEnvironment=PIDFILE=/run/other.pid",
        );
    }
    thread::scope(|scope| {
        for (unit, ..) in units {
            scope.spawn(|| outlives_a_reload(&debian, unit));
        }
    });

    // Debian's redis has PIDFile= too, but no command after which systemd would read it.
    let redis = "/usr/bin/redis-server /etc/redis/redis.conf --daemonize no";
    wrap(
        &debian,
        "redis-server",
        "PROBE=tcp://127.0.0.1:6379",
        redis,
        "NoExecPaths=",
    );
    debian.sh("systemctl start redis-server");
}

#[test]
fn the_journal_warns_of_the_reason_under_the_daemons_own_tag() {
    let Some(debian) = Container::boot() else {
        return;
    };
    let settings =
        "KillMode=process\nEnvironment=SD_HEALTHCHECK_STOP=main\nSyslogIdentifier=sshd\nRestart=no";
    let check = "PROBE=tcp://127.0.0.1:22 --contains SSH-2.0-";
    wrap(&debian, "ssh", check, "/usr/sbin/sshd -D", settings);
    debian.sh("systemctl start ssh; pkill -STOP --parent $(systemctl show --value -p MainPID ssh)");
    debian.until("systemctl is-failed ssh");
    debian.until("journalctl -p warning -t sshd | grep 'Unhealthy since.*timed out'");
    debian.until("journalctl -p warning -t sshd | grep 'killed by SIGABRT; failing since'");

    // Under KillMode=process, systemd's last resort reaches only the wrapper.
    debian.sh("systemctl start ssh; systemctl kill --kill-who=main --signal=KILL ssh");
    debian.until("! health-probe tcp://127.0.0.1:22");
}
