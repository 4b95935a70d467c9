//! Lines as systemd.syntax(7) has them. A value is taken as it stands, with its quotes, `#` and `;`.

#[derive(Debug, PartialEq)]
pub enum Line {
    /// `[KIND]` or `[KIND NAME]`.
    Header {
        kind: String,
        name: String,
    },
    Assignment {
        key: String,
        value: String,
    },
    BrokenHeader,
    Broken(&'static str),
}

/// Each line that is neither blank nor a comment, with the number that it starts on.
pub fn parse(text: &str) -> Vec<(usize, Line)> {
    let mut lines = Vec::new();
    let mut unfinished: Option<(usize, String)> = None;
    // The last, empty line ends a continuation that the file left open.
    let physical = crate::text::lines(text).chain([""]);
    for (number, line) in (1..).zip(physical) {
        if line.trim_start().starts_with(['#', ';']) {
            continue;
        }
        let (start, mut logical) = unfinished.take().unwrap_or((number, String::new()));
        logical.push_str(line);
        let backslashes = line.len() - line.trim_end_matches('\\').len();
        if backslashes % 2 == 1 {
            logical.pop();
            unfinished = Some((start, logical + " "));
        } else if !logical.trim().is_empty() {
            lines.push((start, classify(logical.trim())));
        }
    }
    lines
}

fn classify(line: &str) -> Line {
    if line.contains(['\0', char::REPLACEMENT_CHARACTER]) {
        return Line::Broken("this is not UTF-8 text; save the file as UTF-8");
    }
    if let Some(rest) = line.strip_prefix('[') {
        return rest.strip_suffix(']').map_or(Line::BrokenHeader, |header| {
            let header = header.trim();
            let (kind, name) = header.split_once([' ', '\t']).unwrap_or((header, ""));
            Line::Header {
                kind: kind.to_owned(),
                name: name.trim().trim_matches('"').to_owned(),
            }
        });
    }
    match line.split_once('=') {
        Some((key, value)) => Line::Assignment {
            key: key.trim().to_owned(),
            value: value.trim().to_owned(),
        },
        None => Line::Broken("this is neither Key=value nor a [Section]; a comment starts with #"),
    }
}
