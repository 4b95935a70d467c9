//! When a watch restarts its service, and when it must not.

use crate::app::App;
use crate::{as_alice, find_service, side_by_side};

#[test]
fn what_is_no_fault_causes_no_restart() {
    side_by_side(&[
        ("reloading", a_slow_reload),
        ("starting", a_slow_start),
        ("stopping", a_slow_stop),
        ("frozen", a_freeze),
        ("paused", a_pause),
        ("unproven", a_check_that_has_never_passed),
        ("unrunnable", a_check_that_cannot_be_run),
        ("loading", a_database_that_loads_or_has_a_new_password),
        ("reported", action_report),
        ("overruled", a_stop_during_the_hook),
    ]);
}

fn a_slow_reload(app: &App) {
    let reload = "touch /run/APP.sick; until test -e /run/APP.go; do sleep 0.2; done";
    app.watch(
        &format!("ExecReload=sh -c '{reload}'\nTimeoutSec=10min"),
        "",
    );
    app.sh("systemctl reload --no-block APP");
    app.until("test -e /run/APP.sick");
    app.is_left_alone();
    assert_eq!(app.status()["health"], "healthy");
    app.write("/run/APP.go", "");
    app.is_restarted();
}

fn a_slow_start(app: &App) {
    app.watch("", "");
    app.sh("systemctl stop APP; touch /run/APP.sick; systemctl start APP");
    app.is_left_alone();
    assert_eq!(app.status()["health"], "starting");
    app.fails("health-probe unit:APP --timeout 10s", 1, "has not passed");
    app.heal();
    app.sh("health-probe unit:APP --timeout 2min");
}

fn a_slow_stop(app: &App) {
    let stop = "touch /run/APP.sick; until test -e /run/APP.go; do sleep 0.2; done";
    app.watch(&format!("ExecStop=sh -c '{stop}'\nTimeoutSec=10min"), "");
    app.sh("systemctl stop --no-block APP");
    app.until("test -e /run/APP.sick");
    app.fails("systemctl is-active health-watch@APP", 3, "inactive");
    app.write("/run/APP.go", "");
    app.until("systemctl is-active APP | grep -x inactive");

    app.sh("systemctl start health-watch@APP");
    app.until("systemctl is-active health-watch@APP | grep -x inactive");
    app.fails("systemctl is-active APP", 3, "inactive");
    let status = app.status();
    assert!(status["health"] == "stopped" && status["restart_count"] == 0);
}

fn a_freeze(app: &App) {
    app.watch("", "");
    app.sh("systemctl freeze APP");
    app.sicken();
    app.is_left_alone();
    app.sh("systemctl thaw APP");
    app.is_restarted();
}

fn a_pause(app: &App) {
    app.watch("", "StartPeriod=0");
    app.sh("health-watch pause APP; touch /run/APP.sick; systemctl restart APP");
    app.is_left_alone();
    let status = app.await_health("unhealthy");
    assert!(status["paused"] == true && status["not_restarted"] == "the watch is paused");
    app.sh("health-watch resume APP");
    app.is_restarted();

    app.sh("health-watch pause APP --for 1h");
    assert!(app.status()["paused_until"].is_i64());
    app.sh("health-watch pause APP --for 1s");
    app.await_status(|status| status["paused"] == false);
}

fn a_check_that_has_never_passed(app: &App) {
    app.start("");
    app.configure("StartPeriod=0");
    app.sicken();
    app.sh("health-watch add APP --force");
    app.is_left_alone();
    assert_eq!(app.status()["not_restarted"], "the check has never passed");
}

fn a_check_that_cannot_be_run(app: &App) {
    app.sh("cp /bin/true /opt/APP");
    app.watch("", "Command=/opt/APP");
    app.sh("rm /opt/APP");
    app.is_left_alone();
    assert_eq!(app.status()["health"], "unhealthy");
}

fn a_database_that_loads_or_has_a_new_password(app: &App) {
    app.start(
        "ExecStart=redis-server --port 7001 --dir /tmp --enable-debug-command yes \
         --key-load-delay 1000 --loading-process-events-interval-bytes 1024",
    );
    app.until("redis-cli -p 7001 debug populate 5000");
    app.sh("redis-cli -p 7001 config set requirepass old; echo old >/run/APP.password");
    let file = "[Watch]\nProbe=redis://127.0.0.1:7001 --password-file /run/APP.password\n\
                Interval=200ms\nTimeout=1min\nRetries=1\n";
    app.write("/etc/health-watch/APP.conf", file);
    app.sh("health-watch add APP");
    app.sh("redis-cli -p 7001 -a old debug reload");
    app.sh("redis-cli -p 7001 -a old config set requirepass new");
    let status = app.await_health("unhealthy");
    assert_eq!(status["not_restarted"], "the check cannot be run");
    assert_eq!(status["restart_count"], 0);
}

fn action_report(app: &App) {
    let hook = r#"echo "$UNIT $HEALTH: $REASON" >>/run/APP.changes"#;
    app.watch("", &format!("Action=report\nOnChange={hook}"));
    app.sicken();
    app.is_left_alone();
    app.fails(
        "health-probe unit:APP --timeout 1min",
        1,
        "its watch says: Unhealthy",
    );
    app.heal();
    app.until("grep -w healthy /run/APP.changes");
    assert_eq!(
        app.sh("cat /run/APP.changes"),
        "reported.service unhealthy: the check exited with status 1\nreported.service healthy:"
    );
}

fn a_stop_during_the_hook(app: &App) {
    app.watch("", "BeforeRestart=touch /run/APP.hook; sleep 100");
    app.sicken();
    app.until("test -e /run/APP.hook");
    app.sh("systemctl stop APP");
    let status = app.status();
    assert!(status["health"] == "stopped" && status["restart_count"] == 0);
}

#[test]
fn a_machine_on_its_way_to_sleep_restarts_nothing() {
    side_by_side(&[("sleepy", |app| {
        app.watch("", "");
        // The target alone suspends nothing.
        app.sh(
            "systemd-run --unit=nap -p Requires=sleep.target -p After=sleep.target sleep infinity",
        );
        app.until("systemctl is-active sleep.target");
        app.sicken();
        app.is_left_alone();
        app.sh("systemctl stop nap");
        app.is_restarted();
    })]);
}

#[test]
fn the_watch_of_an_early_service_does_not_end_emergency_mode() {
    side_by_side(&[("early", |app| {
        app.watch("[Unit]\nDefaultDependencies=no", "");
        // Like emergency.target, without its need for a console.
        let target = "[Unit]\nDefaultDependencies=no\nAllowIsolate=yes\n";
        app.write("/etc/systemd/system/bare.target", target);
        app.sh("systemctl isolate bare.target");
        app.until("systemctl is-active sysinit.target | grep -x inactive");
        app.sh("systemctl start APP");
        app.await_checks();
        app.fails("systemctl is-active sysinit.target", 3, "inactive");
    })]);
}

#[test]
fn a_watch_holds() {
    side_by_side(&[
        ("hopeless", restarts_back_off),
        ("survivor", a_killed_watcher_comes_back),
        ("crashing", it_follows_the_units_own_restart),
        ("unneeded", an_unneeded_service_still_stops),
        ("stubborn", a_refused_restart_is_reported),
        ("broken", a_restart_that_fails_is_reported),
        ("private", a_private_network),
        ("own", a_users_own_unit),
    ]);
}

fn restarts_back_off(app: &App) {
    let hook = "echo $(cut -d' ' -f1 /proc/uptime) $(cat /proc/$MAINPID/comm) >>/run/APP.hook";
    app.watch(
        "ExecStop=sh -c 'echo >>/run/APP.stops'",
        &format!("StartPeriod=0\nBeforeRestart={hook}"),
    );
    app.sicken();
    app.await_status(|status| status["restart_count"].as_u64() >= Some(4));
    app.await_status(|it| {
        it["not_restarted"]
            .as_str()
            .is_some_and(|it| it.contains("is due at"))
    });
    let hooks = app.sh("cat /run/APP.hook");
    let times: Vec<f64> = (hooks.lines())
        .map(|line| line.strip_suffix(" sleep").unwrap().parse().unwrap())
        .collect();
    for (pair, least) in times.windows(2).zip([0.8, 1.6, 3.2]) {
        assert!(pair[1] - pair[0] >= least, "{times:?}");
    }
    app.until("test $(wc -l </run/APP.stops) -ge 4");

    // A reboot empties /run.
    app.sh("systemctl stop APP; rm /run/health-watch/APP.json");
    assert_eq!(
        app.status()["restarts"][3]["reason"],
        "the check exited with status 1"
    );
}

fn a_killed_watcher_comes_back(app: &App) {
    app.watch("", "");
    let invocation = app.invocation();
    for signal in ["KILL", "TERM"] {
        app.sh(&format!(
            "systemctl kill --kill-who=main --signal={signal} health-watch@APP"
        ));
        app.await_checks();
    }
    assert_eq!(app.invocation(), invocation);
    app.sicken();
    app.is_restarted();
}

fn it_follows_the_units_own_restart(app: &App) {
    app.watch("Restart=on-failure", "");
    app.sh("systemctl kill --signal=KILL APP");
    app.until("systemctl show -p NRestarts APP | grep =1");
    app.await_checks();
    app.await_health("healthy");

    // A clean exit is not restarted by the unit, so neither is it by the watch.
    app.sh("systemctl kill --signal=TERM APP");
    app.until("systemctl is-active health-watch@APP | grep -x inactive");
    let status = app.status();
    assert!(status["health"] == "stopped" && status["restart_count"] == 0);
}

fn an_unneeded_service_still_stops(app: &App) {
    app.write(
        "/etc/systemd/system/APP.service",
        "[Unit]\nStopWhenUnneeded=yes\n[Service]\nExecStart=sleep infinity\n",
    );
    app.sh("systemd-run --unit=client -p Wants=APP.service -p After=APP.service sleep infinity");
    app.sh("health-watch add APP --command true; systemctl stop client");
    app.await_health("stopped");
}

fn a_refused_restart_is_reported(app: &App) {
    app.watch("[Unit]\nRefuseManualStop=yes", "");
    app.sicken();
    app.await_status(|status| {
        let why = status["not_restarted"].as_str().unwrap_or_default();
        why.contains("refused") && why.contains("is due at") && status["restart_count"] == 0
    });
}

fn a_restart_that_fails_is_reported(app: &App) {
    app.watch("ExecStartPre=test ! -e /run/APP.sick", "");
    app.sicken();
    app.await_status(|status| status["reason"] == "the service has failed");
    app.until("systemctl is-active health-watch@APP | grep -x inactive");
    app.heal();
    app.sh("systemctl start APP");
    app.await_health("healthy");
}

fn a_private_network(app: &App) {
    app.start("PrivateNetwork=yes\nExecStart=redis-server --port 7000 --save ''");
    let file = "[Watch]\nProbe=tcp://127.0.0.1:7000 --send 'PING\\r\\n' --contains PONG\n\
                Interval=200ms\nRetries=1\nBeforeRestart=readlink /proc/self/ns/net >/run/APP.net\n";
    app.write("/etc/health-watch/APP.conf", file);
    app.until("health-watch add APP");
    app.fails("health-probe tcp://127.0.0.1:7000", 1, "refused");

    app.sh("systemctl kill --signal=STOP APP");
    app.await_status(|status| status["restart_count"] == 1 && status["health"] == "healthy");
    assert_eq!(
        app.sh("cat /run/APP.net"),
        app.sh("readlink /proc/1/ns/net")
    );
}

fn a_users_own_unit(app: &App) {
    let alice = |command: &str| app.sh(&as_alice(command));
    let file = "/home/alice/.config/health-watch/APP.conf";
    app.write(
        "/etc/systemd/user/APP.service",
        "[Service]\nExecStartPre=rm -f /home/alice/sick\nExecStart=sleep infinity\n",
    );
    app.sh("loginctl enable-linger alice; systemctl start user@1000");
    alice("systemctl --user start APP");
    alice("health-watch --user add APP --command 'test ! -e /home/alice/sick'");
    app.sh(&format!("printf 'Interval=200ms\\nRetries=1\\n' >>{file}"));
    alice("health-watch add APP --user");

    alice("touch /home/alice/sick");
    let report = app.until(&as_alice(
        r#"health-watch --user status --json | grep '"healthy".*"restart_count":1'"#,
    ));
    assert!(find_service(&report, app.name)["restarts"][0]["time"].is_i64());
    assert!(app.status().is_null());
    alice("health-watch --user remove APP");
    app.fails(
        &as_alice("systemctl --user is-active health-watch@APP"),
        3,
        "inactive",
    );
}
