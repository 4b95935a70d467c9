//! Keeping other people's text harmless, and writing ours.

use time::OffsetDateTime;

/// A text file's contents, less the byte order mark that some editors add.
pub fn decode(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes)
        .trim_start_matches('\u{feff}')
        .to_owned()
}

/// The lines of a file, whether they end in LF, CRLF or CR.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .flat_map(|line| line.trim_end_matches('\r').split('\r'))
}

/// Text that cannot end a line, steer a terminal, or make systemd ignore a `STATUS=`.
/// It is cut to about `limit` bytes.
pub fn one_line(text: &str, limit: usize) -> String {
    let mut line = String::new();
    for c in text.chars() {
        if line.len() >= limit {
            line.push('…');
            break;
        }
        match c {
            '\t' => line.push(' '),
            _ if c.is_control() || is_noncharacter(c) => line.extend(c.escape_default()),
            _ => line.push(c),
        }
    }
    line
}

/// Unicode's noncharacters, which systemd does not take for UTF-8.
pub fn is_noncharacter(c: char) -> bool {
    matches!(c, '\u{fdd0}'..='\u{fdef}') || u32::from(c) & 0xfffe == 0xfffe
}

/// Seconds since 1970, as `2027-01-02 13:37:46 UTC`.
pub fn timestamp(unix_time: i64) -> String {
    let at = OffsetDateTime::from_unix_timestamp(unix_time).unwrap_or(OffsetDateTime::UNIX_EPOCH);
    let (hour, minute, second) = at.to_hms();
    format!("{} {hour:02}:{minute:02}:{second:02} UTC", at.date())
}

/// An I/O error as strerror(3) words it, without Rust's "(os error 2)".
pub fn os_error(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

/// `PATH: what is wrong with it`.
pub fn file_error(path: &std::path::Path, error: &std::io::Error) -> String {
    format!("{}: {}", path.display(), os_error(error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_line_cannot_smuggle_a_message() {
        assert_eq!(
            one_line("a\r\nREADY=1\0\x1b\u{ffff}é", 99),
            r"a\r\nREADY=1\u{0}\u{1b}\u{ffff}é"
        );
        assert_eq!(one_line("ééé", 3), "éé…");
    }

    #[test]
    fn timestamps_are_utc() {
        assert_eq!(timestamp(1_798_897_066), "2027-01-02 13:37:46 UTC");
    }
}
