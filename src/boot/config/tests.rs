use super::*;
use crate::text;

const CLEAN: &str = r#"[Boot]
MaxReboots=3
LastResort=stop

[Check web]
Command=test "a # b" != 'c ; d' # kept
Wait=1min 30s
Required=no
"#;

fn read(files: &[&str]) -> Config {
    let file = |(n, contents): (usize, &&str)| {
        (
            format!("{n}.conf").into(),
            Ok(text::decode(contents.as_bytes())),
        )
    };
    Config::from_files(files.iter().enumerate().map(file))
}

fn script(config: &Config) -> &str {
    &config.checks["web"].definition.as_ref().unwrap().lines[0].text
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    for text in [
        CLEAN.to_owned(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', " \t\n\n; note\n  "),
        CLEAN
            .replace("[Boot]", "[ BOOT ]")
            .replace("MaxReboots=", "maxreboots = ")
            .replace("Check web", "check  Web"),
        CLEAN
            .replace("=stop", "=Stop")
            .replace("=no", "=FALSE")
            .trim_end()
            .to_owned(),
        CLEAN.replace("1min 30s", "1min\\\n# in between\n30s"),
    ] {
        let config = read(&[&text]);
        assert_eq!(
            (&config.mistakes, &config.warnings),
            (&vec![], &vec![]),
            "{text:?}"
        );
        assert_eq!(
            (config.boot.max_reboots, config.boot.last_resort),
            (3, Some(LastResort::Stop))
        );
        assert_eq!(script(&config), r#"test "a # b" != 'c ; d' # kept"#);
        let web = &config.checks["web"];
        assert_eq!(
            (web.wait, web.optional),
            (Some(Duration::from_secs(90)), true)
        );
    }
}

#[test]
fn later_files_override_and_an_empty_value_resets() {
    let config = read(&[
        "[Boot]\nMaxReboots=many\n[Check web]\nProbe=tcp://127.0.0.1:1\nWait=9",
        "[Boot]\nMaxReboots=\n[Check web]\nCommand=true",
    ]);
    assert_eq!((config.boot.max_reboots, script(&config)), (8, "true"));
    assert_eq!(config.checks["web"].wait, Some(Duration::from_secs(9)));
    assert!(config.mistakes.is_empty());
}

#[test]
fn a_mistake_names_its_place_and_is_held_against_the_right_section() {
    for (text, place, in_boot) in [
        (
            "[Boot]\n\nMaxReboots=3 # three",
            "0.conf:3: MaxReboots=",
            true,
        ),
        (
            "[Boot]\nMetricsFile=here.prom",
            "0.conf:2: MetricsFile=",
            true,
        ),
        (
            "[Boot]\nMetricsFile=/x # note",
            "0.conf:2: MetricsFile=",
            true,
        ),
        (
            "MaxReboots=0\nLastResort=stop",
            "0.conf:1: put a [Section]",
            true,
        ),
        ("[Boot\nMaxReboots=0", "0.conf:1: a section header", true),
        (
            "[\0B\0o\0o\0t\0]\0\n\0",
            "0.conf:1: this is not UTF-8",
            true,
        ),
        ("[Check a]\nWait=soon", "0.conf:2: Wait=", false),
        ("[Check a]\nCommand true", "0.conf:2: this is neither", true),
        (
            "[Check a]\nProbe=tcp://127.0.0.1:1\nCommand=true",
            "0.conf:3: Probe= and Command=",
            false,
        ),
        (
            "[Check]\nCommand=true",
            "0.conf:1: write [Check NAME]",
            true,
        ),
    ] {
        let config = read(&[text]);
        assert!(
            config.mistakes[0].starts_with(place),
            "{:?}",
            config.mistakes
        );
        assert_eq!(config.boot.has_mistake, in_boot, "{text:?}");
    }
}

#[test]
fn unknown_words_allow_a_pass_but_no_recovery() {
    for (text, warning) in [
        (
            "[Boot]\nMaxReboot=0",
            "0.conf:2: unknown key MaxReboot=; this section takes MaxReboots=, ",
        ),
        ("[Chek a]\nEnabled=no", "0.conf:1: unknown section [Chek]"),
        (
            "[Boot]\nEnabled=no",
            "0.conf:2: Enabled= belongs under [Check NAME]",
        ),
        (
            "[Check a]\nEnabled=no\nMaxReboots=0",
            "0.conf:3: MaxReboots= belongs under [Boot]",
        ),
    ] {
        let config = read(&[text]);
        assert!(
            config.warnings[0].starts_with(warning),
            "{:?}",
            config.warnings
        );
        assert!(config.mistakes.is_empty() && config.boot.has_mistake);
    }
    let config = read(&["[Boot]\nX-Owner=me\n[X-Fleet]\nRing=2"]);
    assert!(config.warnings.is_empty() && !config.boot.has_mistake);
}

#[test]
fn repeated_lines_add_up_within_a_file_until_an_empty_one() {
    let lines = |files: &[&str]| -> Vec<String> {
        let hooks = read(files).boot.on_failure.into_iter();
        hooks.map(|line| line.text).collect()
    };
    let two = "[Boot]\nOnFailure=a\n[Check x]\n[Boot]\nOnFailure=b\n";
    assert_eq!(lines(&[two]), ["a", "b"]);
    assert_eq!(lines(&[two, "[Boot]\nOnFailure=c"]), ["c"]);
    assert_eq!(lines(&[&format!("{two}OnFailure=\nOnFailure=d")]), ["d"]);
}

#[test]
fn no_message_quotes_a_value() {
    let keys = BOOT_KEYS.iter().chain(&CHECK_KEYS);
    let continued = keys.map(|key| format!("{key}=5 \\\nCommand=login hunter2"));
    let others = [
        "mysql -phunter2 --host=db",
        "hunter2==",
        "[ hunter2 = $x ]",
        "[Boot hunter2]",
        "Probe=htp://me:hunter2@db",
        "Probe=http://me:hunter2@db:port/",
        "Probe=http://db/ --status hunter2",
        "Probe=http://db/ --header hunter2",
        "Probe=http://db/ --password=hunter2",
        "Probe=tcp://db:1 --send 'hunter2\\q'",
    ];
    for line in continued.chain(others.map(String::from)) {
        let config = read(&[&format!("[Boot]\n{line}"), &format!("[Check a]\n{line}")]);
        let said = [config.mistakes, config.warnings].concat().join("\n");
        assert!(
            !said.is_empty() && !said.contains("hunter2"),
            "{line}: {said}"
        );
    }
}

#[test]
fn greenboots_settings_are_read_as_bash_would() {
    for text in [
        "GREENBOOT_MAX_BOOT_ATTEMPTS=5\rDISABLED_HEALTHCHECKS=(\"a.sh\" \"b c\")",
        "export GREENBOOT_MAX_BOOT_ATTEMPTS='5' # five\r\nDISABLED_HEALTHCHECKS=(\r\n\ta.sh # (why)\r\n#x.sh\r\n 'b c'\r\n)\r\n",
        "DISABLED_HEALTHCHECKS=(x)\nDISABLED_HEALTHCHECKS=()\nDISABLED_HEALTHCHECKS+=(a.sh, \\\n b\\ c )\nOTHER=$(x)\nGREENBOOT_MAX_BOOT_ATTEMPTS = 5\n## DISABLED_HEALTHCHECKS=(y)",
    ] {
        let expected = greenboot::Settings {
            max_boot_attempts: Some(5),
            disabled_checks: vec!["a.sh".into(), "b c".into()],
            problems: Vec::new(),
        };
        assert_eq!(greenboot::Settings::parse(text), expected, "{text}");
    }
    for text in [
        "GREENBOOT_MAX_BOOT_ATTEMPTS=many",
        "DISABLED_HEALTHCHECKS=(a.sh",
        "DISABLED_HEALTHCHECKS=($NAMES)",
        "test -e /x && DISABLED_HEALTHCHECKS=(a.sh)",
    ] {
        assert_eq!(greenboot::Settings::parse(text).problems.len(), 1, "{text}");
    }
}

#[test]
fn turning_a_check_off_silences_its_mistakes() {
    assert!(
        read(&["[Check a]\nProbe=nonsense", "[Check a]\nEnabled=no"])
            .mistakes
            .is_empty()
    );
}
