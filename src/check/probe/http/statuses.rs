//! The HTTP statuses that count as healthy.

use std::ops::RangeInclusive;

pub struct Statuses(Vec<RangeInclusive<u16>>);

impl Statuses {
    /// Parses a list such as `200-204,401`.
    pub fn parse(list: &str) -> Result<Self, String> {
        let ranges: Option<Vec<RangeInclusive<u16>>> = list.split(',').map(parse_range).collect();
        ranges.map(Self).ok_or_else(|| {
            "--status wants codes from 100 to 999, or ranges of them, such as 200-204,401".into()
        })
    }

    pub fn contains(&self, status: u16) -> bool {
        self.0.iter().any(|range| range.contains(&status))
    }
}

impl Default for Statuses {
    fn default() -> Self {
        Self(vec![200..=399])
    }
}

fn parse_range(text: &str) -> Option<RangeInclusive<u16>> {
    let code = |text: &str| {
        text.trim()
            .parse()
            .ok()
            .filter(|code| (100..=999).contains(code))
    };
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(code(first)?..=code(last)?).filter(|range| !range.is_empty())
}
