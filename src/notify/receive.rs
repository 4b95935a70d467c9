//! What systemd makes of one notify datagram.
//!
//! The rules are those of `manager_dispatch_notify_fd()` and `service_notify_message()` in
//! systemd 252. Where it ignores something without a word, the reason is given here.

use std::fmt;
use std::time::Duration;

use crate::text::is_noncharacter;

/// The largest datagram that systemd reads.
pub const DATAGRAM_MAX: usize = 4096;

/// Keys that systemd knows, and that do not bear on a unit's state or result.
const INFORMATIVE_KEYS: [&str; 13] = [
    "BUSERROR",
    "ERRNO",
    "EXIT_STATUS",
    "FDNAME",
    "FDPOLL",
    "FDSTORE",
    "FDSTOREREMOVE",
    "MAINPIDFD",
    "MAINPIDFDID",
    "MONOTONIC_USEC",
    "NOTIFYACCESS",
    "RESTART_RESET",
    "VARLINKERROR",
];

/// A state that a service can announce.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Announcement {
    Ready,
    Reloading,
    Stopping,
}

/// The value of `WATCHDOG=`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watchdog {
    Ping,
    Trigger,
}

/// An accepted datagram. systemd applies the fields in this order, whatever the order of the lines.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    pub main_pid: Option<i32>,
    pub announcement: Option<Announcement>,
    /// Empty text clears the status.
    pub status: Option<String>,
    pub extend_timeout: Option<Duration>,
    pub watchdog: Option<Watchdog>,
    /// Zero turns the watchdog off.
    pub watchdog_interval: Option<Duration>,
    pub ignored: Vec<Ignored>,
    /// Then nothing else is set.
    pub is_barrier: bool,
}

/// A line without effect, in a datagram that otherwise counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ignored {
    pub line: Vec<u8>,
    pub reason: &'static str,
}

/// Why a whole datagram has no effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dropped {
    TooLong,
    EmbeddedNul,
    BarrierNotAlone,
    BarrierDescriptors(usize),
}

impl fmt::Display for Dropped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLong => write!(f, "it is longer than {DATAGRAM_MAX} bytes"),
            Self::EmbeddedNul => write!(f, "it has a NUL byte inside"),
            Self::BarrierNotAlone => write!(f, "BARRIER=1 must be sent alone"),
            Self::BarrierDescriptors(count) => {
                write!(
                    f,
                    "BARRIER=1 needs one file descriptor, and came with {count}"
                )
            }
        }
    }
}

/// The lines of a datagram that are not empty. One NUL may end it.
pub fn lines(datagram: &[u8]) -> impl Iterator<Item = &[u8]> {
    without_terminator(datagram)
        .split(|byte| matches!(byte, b'\n' | b'\r'))
        .filter(|line| !line.is_empty())
}

fn without_terminator(datagram: &[u8]) -> &[u8] {
    datagram.strip_suffix(b"\0").unwrap_or(datagram)
}

/// Reads a datagram that came with so many file descriptors.
pub fn parse(datagram: &[u8], descriptors: usize) -> Result<Message, Dropped> {
    if datagram.len() > DATAGRAM_MAX {
        return Err(Dropped::TooLong);
    }
    if without_terminator(datagram).contains(&0) {
        return Err(Dropped::EmbeddedNul);
    }
    if lines(datagram).any(|line| line == b"BARRIER=1") {
        return match (lines(datagram).count(), descriptors) {
            (1, 1) => Ok(Message {
                is_barrier: true,
                ..Message::default()
            }),
            (1, count) => Err(Dropped::BarrierDescriptors(count)),
            _ => Err(Dropped::BarrierNotAlone),
        };
    }
    let mut reader: Reader<'_> = Reader::default();
    for line in lines(datagram) {
        if let Err(reason) = reader.read(line) {
            reader.ignore(line, reason);
        }
    }
    Ok(reader.message)
}

#[derive(Default)]
struct Reader<'a> {
    message: Message,
    /// A key is used up by its first line, even one with a bad value.
    used_keys: Vec<&'a [u8]>,
    announcing_line: Option<&'a [u8]>,
}

impl<'a> Reader<'a> {
    fn read(&mut self, line: &'a [u8]) -> Result<(), &'static str> {
        let equals: usize = line
            .iter()
            .position(|&byte| byte == b'=')
            .ok_or("it has no =")?;
        let (key, value): (&[u8], &[u8]) = (&line[..equals], &line[equals + 1..]);
        if self.used_keys.contains(&key) {
            return Err("of two equal keys the first wins");
        }
        let apply: fn(&mut Message, &[u8]) -> Result<(), &'static str> = match key {
            b"READY" => return self.announce(line, value, Announcement::Ready),
            b"RELOADING" => return self.announce(line, value, Announcement::Reloading),
            b"STOPPING" => return self.announce(line, value, Announcement::Stopping),
            b"BARRIER" => return Err(ONLY_ONE),
            b"MAINPID" => |message, value| pid(value).map(|pid| message.main_pid = Some(pid)),
            b"STATUS" => |message, value| {
                // systemd says that it ignores bad text, and clears the old status with it.
                let text: Option<&str> = clean_utf8(value);
                message.status = Some(text.unwrap_or_default().to_owned());
                text.map(drop)
                    .ok_or("it is not UTF-8, or has a noncharacter; the status is cleared")
            },
            b"EXTEND_TIMEOUT_USEC" => {
                |message, value| microseconds(value).map(|time| message.extend_timeout = Some(time))
            }
            b"WATCHDOG" => |message, value| watchdog(value).map(|it| message.watchdog = Some(it)),
            b"WATCHDOG_USEC" => |message, value| {
                microseconds(value).map(|time| message.watchdog_interval = Some(time))
            },
            _ if key.starts_with(b"X_") => return Ok(()),
            _ if INFORMATIVE_KEYS.iter().any(|known| known.as_bytes() == key) => return Ok(()),
            _ => return Err("systemd knows no such key"),
        };
        self.used_keys.push(key);
        apply(&mut self.message, value)
    }

    fn announce(
        &mut self,
        line: &'a [u8],
        value: &[u8],
        state: Announcement,
    ) -> Result<(), &'static str> {
        if value != b"1" {
            return Err(ONLY_ONE);
        }
        self.message.announcement = Some(state);
        if let Some(earlier) = self
            .announcing_line
            .replace(line)
            .filter(|&earlier| earlier != line)
        {
            self.ignore(
                earlier,
                "of READY=1, RELOADING=1 and STOPPING=1 the last wins",
            );
        }
        Ok(())
    }

    fn ignore(&mut self, line: &[u8], reason: &'static str) {
        self.message.ignored.push(Ignored {
            line: line.to_vec(),
            reason,
        });
    }
}

const ONLY_ONE: &str = "the value must be exactly 1";

fn watchdog(value: &[u8]) -> Result<Watchdog, &'static str> {
    match value {
        b"1" => Ok(Watchdog::Ping),
        b"trigger" => Ok(Watchdog::Trigger),
        _ => Err("the value must be exactly 1 or trigger"),
    }
}

fn pid(value: &[u8]) -> Result<i32, &'static str> {
    number(value)
        .and_then(|number| i32::try_from(number).ok())
        .filter(|&pid| pid > 0)
        .ok_or("the value is not a process ID")
}

/// The largest number stands for infinity, which sets no timer, just as zero does.
fn microseconds(value: &[u8]) -> Result<Duration, &'static str> {
    match number(value).ok_or("the value is not a whole number of microseconds")? {
        u64::MAX => Ok(Duration::ZERO),
        count => Ok(Duration::from_micros(count)),
    }
}

/// Numbers are read as C reads them, so a leading zero means octal.
fn number(value: &[u8]) -> Option<u64> {
    let text: String = std::str::from_utf8(value)
        .ok()?
        .trim_ascii_start()
        .to_ascii_lowercase();
    let text: &str = text.strip_prefix('+').unwrap_or(&text);
    let (digits, radix): (&str, u32) = match text.as_bytes() {
        [b'0', b'x', ..] => (&text[2..], 16),
        [b'0', b'o', ..] => (&text[2..], 8),
        [b'0', b'b', ..] => (&text[2..], 2),
        [b'0', ..] => (text, 8),
        _ => (text, 10),
    };
    u64::from_str_radix(digits, radix)
        .ok()
        .filter(|_| !digits.starts_with('+'))
}

fn clean_utf8(value: &[u8]) -> Option<&str> {
    std::str::from_utf8(value)
        .ok()
        .filter(|text| !text.chars().any(is_noncharacter))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(datagram: &[u8]) -> Message {
        parse(datagram, 0).unwrap()
    }

    #[test]
    fn whole_datagrams_are_dropped() {
        assert!(parse(&[b'\n'; DATAGRAM_MAX], 0).is_ok());
        assert_eq!(parse(&[b'\n'; DATAGRAM_MAX + 1], 0), Err(Dropped::TooLong));
        assert_eq!(parse(b"READY=1\0\0", 0), Err(Dropped::EmbeddedNul));
        assert_eq!(
            parse(b"READY=1\nBARRIER=1", 1),
            Err(Dropped::BarrierNotAlone)
        );
        assert_eq!(parse(b"BARRIER=1", 2), Err(Dropped::BarrierDescriptors(2)));
        assert!(parse(b"BARRIER=1\n", 1).unwrap().is_barrier);
    }

    #[test]
    fn the_first_key_wins_but_the_last_announcement() {
        let message =
            read(b"WATCHDOG=yes\rWATCHDOG=1\nSTOPPING=1\nSTATUS=a=b\nSTATUS=c\nREADY=1\0");
        assert_eq!(message.watchdog, None);
        assert_eq!(message.status.as_deref(), Some("a=b"));
        assert_eq!(message.announcement, Some(Announcement::Ready));
        assert_eq!(message.ignored.len(), 4);
    }

    #[test]
    fn near_misses_are_explained() {
        for line in [
            "READY=1 ",
            "READY=true",
            "ready=1",
            " READY=1",
            "READY",
            "MAINPID=0",
            "WATCHDOG_USEC=5s",
        ] {
            let mut message = read(line.as_bytes());
            assert_eq!(message.ignored.pop().unwrap().line, line.as_bytes());
            assert_eq!(message, Message::default());
        }
        assert_eq!(
            read(b"ERRNO=2\nX_MINE=1\nMONOTONIC_USEC=7"),
            Message::default()
        );
    }

    #[test]
    fn bad_text_clears_the_status() {
        for datagram in [
            &b"STATUS=\xff"[..],
            "STATUS=\u{FDD0}".as_bytes(),
            "STATUS=\u{1FFFF}".as_bytes(),
        ] {
            let message = read(datagram);
            assert_eq!(
                (message.status.as_deref(), message.ignored.len()),
                (Some(""), 1)
            );
        }
    }

    #[test]
    fn numbers_are_read_as_in_c() {
        for text in ["16", " +16", "020", "0x10", "0X10", "0o20", "0b10000"] {
            assert_eq!(number(text.as_bytes()), Some(16), "{text}");
        }
        for text in [
            "",
            "16 ",
            "-16",
            "++16",
            "08",
            "0x",
            "1e3",
            "18446744073709551616",
        ] {
            assert_eq!(number(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn removing_the_ignored_lines_never_adds_an_effect() {
        let pieces: [&[u8]; 16] = [
            b"READY=",
            b"STOPPING=",
            b"STATUS=",
            b"WATCHDOG=",
            b"WATCHDOG_USEC=",
            b"MAINPID=",
            b"BARRIER=",
            b"1",
            b"1\n",
            b"1\n",
            b"0x",
            b"trigger",
            b"\n",
            b"\r",
            b"\xff",
            b"\0",
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let datagram: Vec<u8> = (0..rng.usize(..12))
                .flat_map(|_| pieces[rng.usize(..pieces.len())])
                .copied()
                .collect();
            let Ok(whole) = parse(&datagram, 0) else {
                continue;
            };
            let kept: Vec<&[u8]> = lines(&datagram)
                .filter(|line| whole.ignored.iter().all(|it| it.line != *line))
                .collect();
            let part = read(&kept.join(&b'\n'));
            assert_eq!(part.ignored, []);
            assert!(part.watchdog.is_none() || part.watchdog == whole.watchdog);
            assert!(part.main_pid.is_none() || part.main_pid == whole.main_pid);
            assert!(part.announcement.is_none() || part.announcement == whole.announcement);
        }
    }
}
