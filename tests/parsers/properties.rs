//! What must hold of each parser, whatever the input. Shared by the quick test and the fuzzer.

use healthbox::notify::receive;
use healthbox::{duration, text};

#[path = "boot.rs"]
mod boot;
#[path = "config.rs"]
mod config;
#[path = "replies.rs"]
mod replies;

pub struct Parser<Sample: ?Sized + 'static = str> {
    pub name: &'static str,
    pub check: fn(&[u8]),
    /// Valid inputs, to mutate.
    pub samples: &'static [&'static Sample],
}

pub fn parsers() -> impl Iterator<Item = Parser<[u8]>> {
    let of_text = [PARSERS, boot::PARSERS, config::PARSERS]
        .into_iter()
        .flatten();
    (of_text.map(Parser::of_bytes)).chain(replies::PARSERS.iter().map(Parser::of_bytes))
}

impl<Sample: ?Sized + AsRef<[u8]>> Parser<Sample> {
    fn of_bytes(&self) -> Parser<[u8]> {
        Parser {
            name: self.name,
            check: self.check,
            samples: Vec::from_iter(self.samples.iter().map(|it| Sample::as_ref(it))).leak(),
        }
    }
}

const PARSERS: &[Parser] = &[
    Parser {
        name: "notify",
        check: notify,
        samples: &[
            "READY=1\nSTATUS=ok\nMAINPID=12\n",
            "RELOADING=1\rMONOTONIC_USEC=5",
            "WATCHDOG=trigger\nWATCHDOG_USEC=0\nEXTEND_TIMEOUT_USEC=9",
            "BARRIER=1",
        ],
    },
    Parser {
        name: "duration",
        check: span,
        samples: &["1min 30.5s", "2 hours 3ms 4µs", "infinity"],
    },
];

fn notify(input: &[u8]) {
    let parsed = receive::parse(input, 0);
    let has_inner_nul = input
        .split_last()
        .is_some_and(|(_, rest)| rest.contains(&0));
    assert!(parsed.is_err() || (input.len() <= 4096 && !has_inner_nul));
    let _ = receive::parse(input, 1);

    // Whatever a status holds, it stays one assignment that systemd takes.
    let status = format!("STATUS={}", text::one_line(&text::decode(input), 1000));
    assert_eq!(receive::lines(status.as_bytes()).count(), 1);
    assert!(receive::parse(status.as_bytes(), 0).is_ok());
}

fn span(input: &[u8]) {
    if let Ok(span) = duration::parse(&text::decode(input)) {
        assert!(span <= duration::FOREVER);
        assert_eq!(duration::parse(&duration::format(span)), Ok(span));
    }
}
