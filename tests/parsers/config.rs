//! The configuration reader.

use healthbox::boot::config::Config;
use healthbox::boot::config::greenboot::Settings;
use healthbox::text;

use super::Parser;

pub const PARSERS: &[Parser] = &[
    Parser {
        name: "config",
        check: config,
        samples: &[
            "[Boot]\nMaxReboots=3\nLastResort=stop\nMetricsFile=/m\nOnFailure=a \\\n# c\n b\n",
            "[Check a]\nCommand=x ; y\nWait=1min 5s\nRequired=no\nEnabled=yes\nTimeout=2",
            "[Check b]\nProbe=http://u:p@[::1]:80/p?q --status 200-204,401 --header 'A: b' --contains ok --wait=2",
        ],
    },
    Parser {
        name: "greenboot",
        check: greenboot,
        samples: &[
            "GREENBOOT_MAX_BOOT_ATTEMPTS=3 # c\nDISABLED_HEALTHCHECKS=(\n\"a.sh\" # d\n'b c')\nDISABLED_HEALTHCHECKS+=(e)",
        ],
    },
];

fn config(input: &[u8]) {
    let text = text::decode(input);
    // These name files, and a fuzzer would soon have us read a terminal.
    if ["@/", "cert", "key"].iter().any(|word| text.contains(word)) {
        return;
    }
    let read = |text: String| Config::from_files([("f".into(), Ok(text))]);
    let (unix, windows) = (read(text.clone()), read(text.replace('\n', "\r\n")));
    assert!(
        unix.mistakes
            .iter()
            .chain(&unix.warnings)
            .all(|message| message.starts_with("f:"))
    );
    assert_eq!(
        (&unix.boot, &unix.mistakes),
        (&windows.boot, &windows.mistakes)
    );
    assert!(unix.checks.keys().eq(windows.checks.keys()));
}

fn greenboot(input: &[u8]) {
    let text = text::decode(input);
    let settings = Settings::parse(&text);
    assert!(settings.max_boot_attempts != Some(0));
    assert_eq!(settings, Settings::parse(&text.replace('\n', "\r\n")));
}
