//! Looking for `--contains` in a reply that arrives in pieces.

use std::mem;

use memchr::memmem;

use super::{Failure, Options, unhealthy};

/// Takes `--contains`.
pub fn wanted_texts(options: &mut Options) -> Result<Vec<String>, String> {
    if options.contains.iter().any(String::is_empty) {
        return Err("--contains is empty; give it text, or remove it".into());
    }
    Ok(mem::take(&mut options.contains))
}

pub struct Search<'a> {
    /// With their numbers on the command line. Not `Finder`s: those are over-aligned, and making
    /// them on the heap at each check fragments it.
    missing: Vec<(usize, &'a String)>,
    is_for_several: bool,
    /// The end of what came before, where a match may have begun.
    window: Vec<u8>,
}

impl<'a> Search<'a> {
    pub fn new(wanted: &'a [String]) -> Self {
        Self {
            missing: (1..).zip(wanted).collect(),
            is_for_several: wanted.len() > 1,
            window: Vec::new(),
        }
    }

    pub fn look_in(&mut self, piece: &[u8]) {
        let Some(longest) = self.missing.iter().map(|(_, it)| it.len()).max() else {
            return;
        };
        let stale = (self.window.len() + 1).saturating_sub(longest);
        self.window.drain(..stale);
        self.window.extend_from_slice(piece);
        (self.missing).retain(|(_, text)| memmem::find(&self.window, text.as_bytes()).is_none());
    }

    pub fn is_done(&self) -> bool {
        self.missing.is_empty()
    }

    pub fn failure(&self, searched: &str) -> Failure {
        let which = match self.missing.first() {
            Some((number, _)) if self.is_for_several => format!(" number {number}"),
            _ => String::new(),
        };
        unhealthy(format!(
            "the {searched} lacks the text of --contains{which}"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_does_not_depend_on_how_the_reply_is_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut text = |lengths| -> String {
                (0..random.usize(lengths))
                    .map(|_| random.char('a'..='b'))
                    .collect()
            };
            let (wanted, reply) = ([text(1..7), text(1..4)], text(0..40));
            let size = random.usize(1..9);
            let mut search = Search::new(&wanted);
            (reply.as_bytes().chunks(size)).for_each(|piece| search.look_in(piece));
            assert_eq!(
                search.is_done(),
                wanted.iter().all(|text| reply.contains(text)),
                "{wanted:?} in {reply} by {size}"
            );
            assert!(search.window.len() < 6 + size);
        }
    }
}
