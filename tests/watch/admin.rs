//! `add` and `remove`, bad input, and secrets.

use crate::app::App;
use crate::{as_alice, side_by_side};

const TRACES: &str = "find /etc /run /var/lib -path '*health-watch*APP*' ! -path '/run/systemd/*'";

#[test]
fn the_admin_is_answered_and_nothing_is_lost() {
    side_by_side(&[
        ("refused", bad_input_gets_one_line_and_leaves_nothing),
        ("undone", remove_undoes_add),
        ("edited", an_edited_file_is_kept),
        ("damaged", a_damaged_file_stops_the_watch_alone),
        ("shipped", a_packages_file_is_used_and_overridden),
        ("secretive", secrets_stay_with_root),
        ("later", a_stopped_service_is_watched_from_its_next_start),
    ]);
}

fn bad_input_gets_one_line_and_leaves_nothing(app: &App) {
    app.start("");
    for (command, code, words) in [
        (
            "health-watch add absent --command true",
            1,
            "there is no absent.service",
        ),
        (
            "health-watch add http://a:hunter2@127.0.0.1/",
            2,
            "name the service first",
        ),
        (
            "health-watch add ssh.socket --command true",
            2,
            "only a service",
        ),
        ("health-watch add getty@ --command true", 2, "template"),
        ("health-watch add APP", 1, "health-watch add APP TARGET"),
        ("health-watch add APP htp://127.0.0.1/", 2, "http"),
        (
            "health-watch add APP tcp://127.0.0.1:1 --contain x",
            2,
            "--contain",
        ),
        (
            "health-watch add APP tcp://127.0.0.1:1",
            1,
            "mend it, or add --force",
        ),
        (
            "health-watch add APP --command 'echo why; false'",
            1,
            "(why)",
        ),
        ("health-watch add APP --command test -e /x", 2, "put quotes"),
        (
            "health-watch add APP curl -f http://127.0.0.1/",
            2,
            "--command",
        ),
        ("health-watch add APP unit:APP", 1, "this very watch"),
        (
            "MINE=1 health-watch add APP --command 'test $MINE'",
            1,
            "environment",
        ),
        ("health-watch pause APP", 1, "APP is not watched"),
        ("health-watch remove APP", 1, "APP is not watched"),
        ("health-watch status --for 1h", 2, "only to pause"),
        (&as_alice("health-watch add APP --command true"), 1, "sudo"),
    ] {
        let said = app.fails(command, code, words);
        assert!(
            said.lines().count() == 1 && !said.contains("hunter2"),
            "{said}"
        );
    }
    assert_eq!(app.sh(TRACES), "");
    assert!(app.status().is_null());
}

fn remove_undoes_add(app: &App) {
    // The other cases change unit files meanwhile, of which systemctl warns.
    const UNIT_FILES: &str = "systemctl cat APP 2>/dev/null";
    app.start("[Install]\nAlias=APP-alias.service");
    app.sh("systemctl enable APP");
    let (unit, invocation) = (app.sh(UNIT_FILES), app.invocation());
    app.sh("health-watch add APP-alias writable:/tmp; health-watch pause APP.service");
    assert_eq!(app.status()["health"], "healthy");
    assert_eq!(app.sh(UNIT_FILES), unit);

    app.sh("health-watch add APP --command true");
    app.fails("health-watch add APP --command false", 1, "fails now");
    app.sh("grep -x Command=true /etc/health-watch/APP.conf");

    app.sh("health-watch remove APP-alias");
    assert_eq!(app.sh(TRACES), "");
    assert!(app.status().is_null());
    assert_eq!(app.invocation(), invocation);
}

fn an_edited_file_is_kept(app: &App) {
    app.start("");
    app.sh("health-watch add APP --command true; echo Retries=9 >>/etc/health-watch/APP.conf");
    app.fails(
        "health-watch add APP --force --command :",
        1,
        "has been edited",
    );
    assert!(app.sh("health-watch remove APP").contains("kept"));
    app.sh("grep -x Retries=9 /etc/health-watch/APP.conf");
    assert_eq!(app.status()["health"], "unwatched");
}

fn a_damaged_file_stops_the_watch_alone(app: &App) {
    app.watch("", "");
    for line in ["Acton=report", "Action=reprot", "\0\0\0"] {
        app.configure(line);
        app.sh("systemctl restart APP");
        app.await_health("unknown");
        app.fails("health-watch add APP", 1, "APP.conf:6");
    }
    app.until("journalctl -p err -u health-watch@APP | grep 'APP.conf:6: unknown key Acton='");
    app.sh("systemctl is-active APP");

    // A damaged record is replaced, and a file may come from Windows.
    app.write("/run/health-watch/APP.json", "{");
    app.write("/var/lib/health-watch/APP.json", "{");
    app.write(
        "/etc/health-watch/APP.conf",
        "\u{feff}[watch]\r\n\r\ncommand = true\r\n",
    );
    app.sh("health-watch add APP");
    assert_eq!(app.status()["health"], "healthy");
}

fn a_packages_file_is_used_and_overridden(app: &App) {
    app.start("");
    app.write(
        "/usr/lib/health-watch/APP.conf",
        "[Watch]\nCommand=touch /run/APP.theirs\n",
    );
    assert_eq!(app.status()["health"], "unwatched");
    app.sh("health-watch add APP; test -e /run/APP.theirs");
    app.sh("health-watch add APP --command true; rm /run/APP.theirs; health-watch add APP");
    app.sh("test ! -e /run/APP.theirs");
}

fn secrets_stay_with_root(app: &App) {
    app.start("");
    app.sh("umask 0; health-watch add APP --command 'echo hunter2; test ! -e /run/APP.sick'");
    app.sh("printf 'Interval=200ms\\nAction=report\\n' >>/etc/health-watch/APP.conf; health-watch add APP");
    app.sicken();
    app.await_health("unhealthy");
    app.until("journalctl -u health-watch@APP | grep 'said: hunter2'");

    let snoop = "sh -c 'health-watch status; systemctl status health-watch@APP; \
                 systemctl show health-watch@APP; \
                 grep -rh . /etc/health-watch /run/health-watch /var/lib/health-watch; :'";
    let seen = app.sh(&as_alice(snoop));
    assert!(
        seen.contains("exited with status 1") && !seen.contains("hunter2"),
        "{seen}"
    );
}

fn a_stopped_service_is_watched_from_its_next_start(app: &App) {
    app.start("");
    app.sh("systemctl stop APP");
    assert!(
        app.sh("health-watch add APP --command true")
            .contains("next start")
    );
    assert_eq!(app.status()["health"], "stopped");
    app.sh("systemctl start APP");
    app.await_health("healthy");
}

#[test]
fn presets_pass_over_the_template() {
    side_by_side(&[("preset", |app| {
        app.watch("", "");
        let said = app.sh("systemctl preset-all; systemctl --global preset-all");
        assert!(!said.contains("health-watch"), "{said}");
        app.sh("systemctl restart APP");
        app.await_checks();
    })]);
}
