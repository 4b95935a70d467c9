use std::fs;

use crate::support::{self, applet};

#[test]
fn version_help_and_usage_errors_run_nothing() {
    for (args, code, words) in [
        (&["--version"][..], 0, env!("CARGO_PKG_VERSION")),
        (&["-h"], 0, "--dry-run"),
        (&["--bot"], 2, "--bot"),
        (&["--plugin-dir=/no/such/dir"], 2, "No such file"),
        (&["--dry-run", "status"], 2, "leave out"),
    ] {
        let output = applet("health-checker").args(args).output().unwrap();
        let said = support::text(&[output.stdout, output.stderr].concat());
        assert_eq!(output.status.code(), Some(code), "{said}");
        assert!(
            said.contains(words) && !said.contains("Health check"),
            "{said}"
        );
    }
}

#[test]
fn a_plain_user_can_try_a_plugin() {
    let dir = tempfile::tempdir().unwrap();
    support::write_program(
        &dir.path().join("mine.sh"),
        "#!/bin/sh\necho \"asked to $1\"; exit 1\n",
    );
    let output = applet("health-checker")
        .arg("--plugin-dir")
        .arg(dir.path())
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(support::text(&output.stdout).contains("asked to check"));
}

#[test]
fn system_plugins_come_first_then_local_ones_in_name_order_one_at_a_time() {
    let machine = sandbox!();
    for (dir, name) in [
        ("/usr/local/libexec", "a"),
        ("/usr/libexec", "z"),
        ("/usr/libexec", "b"),
        ("/usr/lib", "c"),
        ("/usr/local/libexec", "b"),
    ] {
        let body = format!(
            "#!/bin/sh\nsleep 0.0{}\necho \"$0 $*\" >>/fake/calls\n",
            if name == "b" { 5 } else { 0 }
        );
        machine.program(&format!("{dir}/health-checker/{name}"), &body);
    }
    machine
        .run("health-checker")
        .exits(0)
        .says("Health check passed")
        .calls(&[
            "/usr/libexec/health-checker/b check",
            "/usr/libexec/health-checker/z check",
            "/usr/lib/health-checker/c check",
            "/usr/local/libexec/health-checker/a check",
            "/usr/local/libexec/health-checker/b check",
        ]);
}

#[test]
fn a_failure_is_logged_in_the_known_words_and_the_rest_still_run() {
    let machine = sandbox!();
    machine.plugin("a.sh", "exit 1");
    machine.plugin("b.sh", "kill -SEGV $$");
    machine.plugin("c.sh", "true");
    let ran = machine
        .run("health-checker --json")
        .exits(1)
        .says(r#""/usr/libexec/health-checker/a.sh check" failed"#)
        .says("SIGSEGV");
    assert_eq!(ran.results(), ["a.sh=failed", "b.sh=failed", "c.sh=passed"]);
    machine.run("health-checker").exits(1).never_says("passed");
}

#[test]
fn leftovers_are_not_run() {
    let machine = sandbox!();
    for name in [
        "README",
        "x.sh~",
        "x.sh.rpmsave",
        "x.sh.dpkg-old",
        "x.sh.pacnew",
        ".hidden",
        "sub/dir.sh",
    ] {
        machine.plugin(name, "exit 1");
    }
    machine.write("/usr/libexec/health-checker/notes.txt", "text");
    machine.write("/usr/libexec/health-checker/forgot.sh", "exit 1");
    let ran = machine
        .run("health-checker --json")
        .exits(0)
        .says("forgot.sh is not run")
        .never_says("notes.txt");
    assert_eq!(ran.results(), [""; 0]);
}

#[test]
fn odd_names_and_scripts_without_an_interpreter_run() {
    let machine = sandbox!();
    machine.plugin("my check.sh", "true");
    machine.program("/usr/libexec/health-checker/bare", "test \"$1\" = check\n");
    assert_eq!(
        machine.run("health-checker --json").exits(0).results(),
        ["bare=passed", "my check.sh=passed"]
    );
}

#[test]
fn a_plugin_saved_on_windows_is_no_reason_to_reboot() {
    let mut machine = sandbox!();
    machine.boot(true);
    for (script, cause) in [
        ("#!/bin/sh\r\nexit 0\r\n", "DOS line endings"),
        ("\u{feff}#!/bin/bash\n[[ 1 ]]\n", "byte order mark"),
    ] {
        machine.program("/usr/libexec/health-checker/saved.sh", script);
        machine.boot(true).exits(78).says(cause).calls(&[]);
    }
}

#[test]
fn a_hung_plugin_is_killed_with_the_child_that_holds_its_output() {
    let machine = sandbox!();
    machine.plugin(
        "hang.sh",
        "echo before; sleep 999 & echo $! >/fake/child; sleep 999",
    );
    machine.plugin("leave.sh", "sleep 999 & exit 0");
    machine.configure("[Check hang.sh]\nTimeout=1s");
    let ran = machine.run(
        "health-checker --json; while kill -0 $(cat /fake/child) 2>/dev/null; do sleep 0.1; done",
    );
    assert_eq!(ran.results(), ["hang.sh=failed", "leave.sh=passed"]);
    assert_eq!(
        ran.says("timed out after 1").json()["checks"][0]["output"],
        "before\n"
    );
}

#[test]
fn of_endless_output_only_the_end_is_kept() {
    let machine = sandbox!();
    machine.plugin("loud.sh", "yes | head -c 50000000; echo the end");
    let report = machine
        .run("ulimit -d 40000; health-checker --json")
        .exits(0)
        .json();
    let output = report["checks"][0]["output"].as_str().unwrap();
    assert!(output.ends_with("the end\n") && output.len() == 16 << 10);
}

#[test]
fn a_dry_run_changes_nothing_and_a_plugin_dir_implies_one() {
    let machine = sandbox!();
    machine.set_health(false);
    machine.install("telem-record-gen");
    machine.program("/srv/new.sh", "true");
    machine
        .run("health-checker --boot --dry-run")
        .exits(1)
        .says("a start-up would")
        .calls(&[]);
    assert_eq!(
        machine
            .run("health-checker --recover --plugin-dir /srv --json")
            .calls(&[])
            .results(),
        ["new.sh=passed"]
    );
    assert_eq!(fs::read_dir(machine.path("/var/lib")).unwrap().count(), 0);
    assert!(!machine.has("/run/health-checker"));
}
