//! Bad input gets one line with the cause and the fix, before anything is started.

use healthbox::sys::process::Exit;

use crate::harness::*;
use crate::support;

#[track_caller]
fn assert_refused(mut wrapper: Wrapper, code: u8, words: &[&str]) {
    assert_eq!(wrapper.end(), Exit::Code(code));
    let complaint = wrapper.read("err");
    assert_eq!(complaint.lines().count(), 1, "{complaint}");
    assert!(
        words.iter().all(|word| complaint.contains(word)),
        "{words:?} in {complaint}"
    );
    assert_eq!(wrapper.read("out") + &wrapper.listen(0), "");
}

#[test]
fn bad_variables_are_refused() {
    type Case = (
        &'static [(&'static str, &'static str)],
        &'static [&'static str],
    );
    #[rustfmt::skip]
    const CASES: &[Case] = &[
        (&[(CMD, "")], &[CMD, "%%", "backslashes", "quotes", "Environment="]),
        (&[(CMD, " \t\r\n")], &[CMD, PROBE]),
        (&[(CMD, "true"), (PROBE, "mount:/")], &[CMD, PROBE, "keep one"]),
        (&[("SD_HEALTHCHECK_READY_CMD", "true"), ("SD_HEALTHCHECK_READY_PROBE", "mount:/")], &["READY_CMD", "keep one"]),
        (&[(PROBE, "gopher://127.0.0.1")], &[PROBE]),
        (&[("NOTIFY_SOCKET", "")], &["Type=notify", "sd-notify-test"]),
        (&[("NOTIFY_SOCKET", "notify")], &["NOTIFY_SOCKET", "/ or @"]),
        (&[(WATCHDOG, "99999")], &["100ms"]),
        (&[(WATCHDOG, "30s")], &[WATCHDOG, "WatchdogSec="]),
        (&[(WATCHDOG, "-1")], &[WATCHDOG]),
        (&[(TIMEOUT, "soon")], &[TIMEOUT, "soon"]),
        (&[(INTERVAL, "0")], &[INTERVAL]),
        (&[W_1S, (TIMEOUT, "500ms")], &[TIMEOUT, INTERVAL, "WatchdogSec="]),
        (&[W_1S, (INTERVAL, "infinity")], &[INTERVAL, "WatchdogSec="]),
        (&[("SD_HEALTHCHECK_STOP", "all")], &["group or main"]),
        (&[("SD_HEALTHCHECK_RELOAD_SIGNAL", "HUPP")], &["RELOAD_SIGNAL", "USR1"]),
        (&[("SD_HEALTHCHECK_RELOAD_SIGNAL", "TERM")], &["RELOAD_SIGNAL"]),
        (&[("SD_HEALTHCHECK_SOCKETS", "yes")], &["refuse or pass"]),
        (&[("LISTEN_FDS", "1")], &["native systemd watchdog", "SD_HEALTHCHECK_SOCKETS=pass"]),
        (&[("LISTEN_FDS", "many")], &["LISTEN_FDS"]),
    ];
    for (variables, words) in CASES {
        assert_refused(plan(variables).puppet("say:started exit:0"), 2, words);
    }
}

#[test]
fn settings_at_the_edge_or_untidily_typed_are_taken() {
    for variables in [
        &[(WATCHDOG, "100000")][..],
        &[(WATCHDOG, "18446744073709551615")],
        &[(TIMEOUT, "infinity")],
        &[
            W_1S,
            (TIMEOUT, " 499ms\r"),
            ("SD_HEALTHCHECK_STOP", "Main\r"),
        ],
        &[("LISTEN_FDS", "0")],
    ] {
        plan(variables).puppet("ready").expect("READY=1");
    }
}

#[test]
fn a_setting_that_is_unknown_or_has_no_effect_is_named() {
    let ready = ("SD_HEALTHCHECK_READY_CMD", "true");
    for (variables, warning) in [
        (
            &[("SD_HEALTHCHECK_INTERVALL", "1s")][..],
            "_INTERVALL is not a setting",
        ),
        (
            &[("sd_health_check_timeout", "1s")],
            "sd_health_check_timeout is not",
        ),
        (
            &[(INTERVAL, "1s")],
            "_INTERVAL has no effect without a watchdog",
        ),
        (&[ready], "SD_HEALTHCHECK_CMD has no effect"),
        (&[(PROBE, "writable:. --wait 1s")], "--wait has no effect"),
        (
            &[(PROBE, "writable:. --timeout 1h")],
            "--timeout has no effect",
        ),
    ] {
        let mut wrapper = plan(variables).puppet("ready");
        wrapper.expect("READY=1");
        assert!(wrapper.read("err").contains(warning), "{warning}");
    }
    let mut wrapper = plan(&[W_1H, ready, (INTERVAL, "1s")]).puppet("ready");
    wrapper.expect("READY=1");
    assert!(!wrapper.read("err").contains("SD_HEALTHCHECK"));
}

#[test]
fn a_service_that_cannot_be_executed_is_named() {
    let noisy_check = [(CMD, "echo checked")];
    assert_refused(
        plan(&noisy_check).run(["./absent"]),
        203,
        &["./absent", "check its path"],
    );
    assert_refused(
        plan(&noisy_check).run(["./out"]),
        203,
        &["./out", "execute bit"],
    );
}

#[test]
fn usage_errors_say_what_to_write() {
    assert_refused(plan(&[]).run([""; 0]), 2, &["SERVICE"]);
    assert_refused(plan(&[]).run(["--"]), 2, &["SERVICE"]);
    assert_refused(plan(&[]).run(["--port", "80"]), 2, &["--port", "--help"]);
}

#[test]
fn help_and_version_need_no_settings() {
    for (option, text) in [
        ("-h", CMD),
        ("--help", CMD),
        ("--version", env!("CARGO_PKG_VERSION")),
    ] {
        let output = support::applet("sd-healthcheck")
            .env_clear()
            .arg(option)
            .output()
            .unwrap();
        assert!(output.status.success() && support::text(&output.stdout).contains(text));
    }
}
