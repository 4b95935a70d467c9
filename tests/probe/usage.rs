//! Mistakes are refused before anything is tried, and without quoting a secret.

use std::fs;

use healthbox::check::probe::Probe;
use tempfile::TempDir;

use crate::{SECRET, Verdict, probe, support};

/// Should a mistake slip through, the probe goes nowhere.
const WEB: &str = "http://app/ --unix-socket absent.sock";

#[test]
fn mistakes_are_refused() {
    let long_path = format!("unix:{}", "x".repeat(200));
    let mut mistakes: Vec<(String, &str)> = [
        ("", "the target is missing"),
        ("localhost:8080", "unknown kind of target"),
        ("hunter2", "unknown kind of target"),
        ("http://", "not a valid URL"),
        ("http:/localhost", "not a valid URL"),
        ("http:8080", "not a valid URL"),
        ("'http://me:hunter2@localhost/a b'", "not a valid URL"),
        ("http://me:hunter2/x@localhost/", "needs a port"),
        ("http://localhost:99999/", "needs a port"),
        ("http://localhost:0/", "needs a port"),
        ("tcp://localhost", "needs a port"),
        ("tcp://localhost:1/path", "only a host and a port"),
        ("unix:", "path is missing"),
        (&long_path, "at most 107 bytes"),
        ("unit:", "must name one unit"),
        ("'unit:app*'", "must name one unit"),
        ("mount:", "path is missing"),
        ("file:", "path is missing"),
        ("postgres://me:hunter2@localhost:1", "--password-file"),
        (
            "postgres://localhost:1/db?password=hunter2",
            "no ?parameters",
        ),
        ("postgres://a%00b@localhost:1", "must be UTF-8 text"),
        ("redis://localhost:1/0", "with no database"),
        (
            "mysql://localhost:1 --contains a",
            "does not apply to mysql:",
        ),
        ("dns://localhost:1", "dns://SERVER/NAME"),
        ("dns://localhost:1/a..b", "dns://SERVER/NAME"),
        (r"unix:absent.sock --send '\x4'", r"\xNN"),
        (
            "mount:/ --contains hunter2",
            "--contains does not apply to mount:",
        ),
        ("unix:absent.sock --status 200", "--status does not apply"),
        (
            r"unix:absent.sock --send 'hunter2\t'",
            r"knows \r, \n and \xNN",
        ),
        ("unix:absent.sock --send hunter2 --send hunter2", "twice"),
    ]
    .map(|(line, reason)| (line.to_owned(), reason))
    .into();
    mistakes.extend(
        [
            ("--send hunter2", "--send does not apply"),
            ("--insecure", "--insecure does not apply"),
            ("--timeout 0", "--timeout"),
            ("--wait soon", "--wait"),
            ("--status 2xx", "such as 200-204,401"),
            ("--status 299-200", "such as 200-204,401"),
            ("--contains ''", "--contains is empty"),
            ("--header hunter2", "NAME: VALUE"),
            ("--header 'A: hunter2\r\nB: c'", "on one line"),
            ("--header Authorization: hunter2", "quotes around a value"),
            ("--header 'Content-Length: 1'", "remove that header"),
            ("--header Host:a --header Host:b", "twice"),
            ("--header @", "name of a file"),
            ("--field status=UP", "/POINTER=VALUE"),
            ("--field /a~b=c", "~0 for ~"),
            ("--method 'A B'", "one word"),
            ("--method head --contains a", "has no body"),
            ("--password-file secret", "http://USER@HOST"),
            ("--tls-name app", "--tls-name does not apply"),
            ("--max-age 1h", "--max-age does not apply"),
            ("--heder=hunter2", "--heder"),
            ("-phunter2", "argument: -p"),
        ]
        .map(|(options, reason)| (format!("{WEB} {options}"), reason)),
    );
    if cfg!(feature = "grpc") {
        mistakes.push(("grpc://localhost/app".into(), "needs a port"));
        mistakes.push((
            "grpc://me:hunter2@localhost:1".into(),
            "credentials with --header",
        ));
    }

    for (line, reason) in mistakes {
        let said = Probe::parse(&line)
            .err()
            .unwrap_or_else(|| panic!("{line} is accepted"));
        assert!(
            said.contains(reason) && !said.contains(SECRET),
            "{line}: {said}"
        );
        probe(&line).refuses(reason);
    }
}

#[test]
fn a_bad_line_of_a_header_file_is_named_by_number() {
    probe(&format!("{WEB} --header @absent")).refuses("cannot read absent");
    probe(&format!("{WEB} --header @/dev/null")).refuses("is empty");
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("headers"), "A: b\n\nBearer hunter2\n").unwrap();
    probe(&format!("{WEB} --header @headers"))
        .current_dir(&dir)
        .refuses("headers:3");
    fs::write(dir.path().join("headers"), b"\xff\xfeA\0:\0b\0").unwrap();
    probe(&format!("{WEB} --header @headers"))
        .current_dir(&dir)
        .refuses("UTF-16");
}

#[test]
fn a_secret_in_the_wrong_place_is_not_quoted() {
    let said = Probe::parse(&format!("{WEB} --wait hunter2"))
        .err()
        .unwrap();
    assert!(said.starts_with("--wait wants") && !said.contains(SECRET));
    probe("redis://db --unix-socket @absent --password-file hunter2").refuses("cannot read");
}

#[test]
fn a_hash_starts_no_comment() {
    let said = |rest: &str| Probe::parse(&format!("{WEB} {rest}")).err().unwrap();
    assert!(said("--contains #ok --status #200").contains("--status wants"));
    assert!(said("# --contains ok").contains("more than one target"));
}

#[test]
fn help_names_every_target() {
    for option in ["-h", "--help"] {
        let output = support::applet("health-probe")
            .arg(option)
            .output()
            .unwrap();
        assert!(output.status.success());
        for kind in [
            "https://",
            "grpc://",
            "tcp://",
            "unix:",
            "unit:",
            "mount:",
            "postgres://",
            "mysql://",
            "redis://",
            "dns://",
            "system:",
            "file:",
            "writable:",
        ] {
            assert!(support::text(&output.stdout).contains(kind), "{output:?}");
        }
    }
}

#[test]
fn no_line_makes_the_parser_panic_or_tell() {
    let targets = [
        "http://",
        "https://",
        "grpc://",
        "tcp://",
        "unix:",
        "unit:",
        "http:",
        "postgres://",
        "dns://",
    ];
    let parts = [
        "me:hunter2@",
        "app",
        "[::1]",
        "[",
        "]",
        ":",
        "80",
        "99999",
        "/",
        "?",
        "#",
        "%",
        "é",
        "'",
        "\\",
        "\0",
        " hunter2",
        " --insecure",
        " --header A:",
        " --send a",
        " --status 2",
        "-",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    let mut accepted = 0;
    for _ in 0..20_000 {
        let mut line = random.choice(targets).unwrap().to_owned();
        line.extend((0..random.usize(..7)).map(|_| random.choice(parts).unwrap()));
        match Probe::parse(&line) {
            Ok(_) => accepted += 1,
            Err(said) => assert!(!said.contains(SECRET), "{line:?}: {said}"),
        }
    }
    assert!(accepted > 1000);
}
