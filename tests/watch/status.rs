//! `status`, for watched and wrapped services.

use crate::app::App;
use crate::{container::patiently, find_service, side_by_side};

#[test]
fn status_tells_people_and_programs_what_happened() {
    side_by_side(&[("web", |app| {
        assert!(app.sh("health-watch").starts_with("No service is watched"));
        // Others can read the status, whatever the admin's umask.
        app.start("");
        app.sh("umask 077; health-watch add APP --command true");
        app.watch("", "");
        app.sicken();
        app.is_restarted();
        let table = app.fails(
            &crate::as_alice("health-watch status"),
            1,
            "APP   unhealthy  20",
        );
        assert!(table.contains("\n  restarted 20"), "{table}");
        assert!(
            table.ends_with(" UTC: the check exited with status 1"),
            "{table}"
        );

        app.heal();
        app.await_health("healthy");
        let metrics = app.sh("health-watch status --prometheus");
        for sample in [
            r#"health_watch_health{unit="web.service",health="healthy"} 1"#,
            r#"health_watch_health{unit="web.service",health="unhealthy"} 0"#,
            r#"health_watch_paused{unit="web.service"} 0"#,
            r#"health_watch_restarts{unit="web.service"} 1"#,
        ] {
            assert!(metrics.lines().any(|line| line == sample), "{metrics}");
        }

        app.sh("systemctl kill --signal=KILL APP");
        assert_eq!(
            app.await_health("unhealthy")["reason"],
            "the service has failed"
        );
    })]);
}

#[test]
fn wrapped_services_are_listed_too() {
    side_by_side(&[
        ("ailing", an_unhealthy_wrapper),
        ("stillborn", a_restart_that_never_gets_ready),
        ("revived", a_watchdog_restart),
    ]);
}

fn wrap(app: &App, settings: &str) {
    app.start(&format!(
        "Type=notify\nKillMode=mixed\nEnvironment=\"SD_HEALTHCHECK_CMD=test ! -e /run/APP.sick\"\n\
         ExecStart=/usr/bin/sd-healthcheck sleep infinity\n{settings}"
    ));
    assert_eq!(app.await_health("healthy")["checked_by"], "sd-healthcheck");
}

fn an_unhealthy_wrapper(app: &App) {
    wrap(
        app,
        "WatchdogSec=10min\nEnvironment=SD_HEALTHCHECK_INTERVAL=200ms",
    );
    app.sh("health-probe unit:APP --timeout 1min");
    app.sicken();
    assert_eq!(
        app.await_health("unhealthy")["reason"],
        "the check exited with status 1"
    );
    app.fails(
        "health-probe unit:APP --timeout 1min",
        1,
        "its wrapper says: Unhealthy",
    );
}

fn a_restart_that_never_gets_ready(app: &App) {
    wrap(app, "Restart=always");
    app.sicken();
    app.sh("systemctl kill --signal=KILL APP");
    app.until("systemctl show -p StatusText APP | grep 'Not ready'");
    app.fails("health-watch status APP", 1, "APP  unhealthy");
    app.fails("health-watch status dbus", 1, "neither watched nor wrapped");
}

fn a_watchdog_restart(app: &App) {
    wrap(
        app,
        "WatchdogSec=8s\nRestart=on-failure\nExecStartPre=rm -f /run/APP.sick\nLimitCORE=0",
    );
    app.sicken();
    app.await_status(|status| status["restart_count"] == 1 && status["health"] == "healthy");
    // The reasons are in the journal, which root can read.
    patiently(|| {
        let status = find_service(&app.debian.run("health-watch status --json").1, app.name);
        let is_known = status["restarts"][0]["reason"] == "the check exited with status 1";
        is_known.then_some(()).ok_or(status.to_string())
    });
}
