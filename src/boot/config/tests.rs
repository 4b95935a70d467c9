use super::*;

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
    &config.checks["web"].definition.as_ref().unwrap().text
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
            "MaxReboots=0\nLastResort=stop",
            "0.conf:1: put [Boot]",
            true,
        ),
        ("[Boot\nMaxReboots=0", "0.conf:1: a section header", true),
        (
            "[\0B\0o\0o\0t\0]\0\n\0",
            "0.conf:1: this is not UTF-8",
            true,
        ),
        ("[Check a]\nWait=soon", "0.conf:2: Wait=", false),
        (
            "[Check a]\nCommand true",
            "0.conf:2: this is neither",
            false,
        ),
        (
            "[Check a]\nProbe=tcp://127.0.0.1:1\nCommand=true",
            "0.conf:3: Probe= and Command=",
            false,
        ),
        (
            "[Check]\nCommand=true",
            "0.conf:1: write [Check NAME]",
            false,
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
fn unknown_words_only_warn() {
    let config = read(&["[Boot]\nColour=red\n[Chek a]\nWait=soon"]);
    assert_eq!(config.warnings.len(), 2);
    assert!(config.mistakes.is_empty());
}

#[test]
fn turning_a_check_off_silences_its_mistakes() {
    assert!(
        read(&["[Check a]\nProbe=nonsense", "[Check a]\nEnabled=no"])
            .mistakes
            .is_empty()
    );
}
