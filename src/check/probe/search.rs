//! Looking for `--contains` in a reply that arrives in pieces.

use memchr::memmem;

use super::Options;

/// Takes `--contains`.
pub fn wanted_text(options: &mut Options) -> Result<Option<String>, String> {
    match options.contains.take() {
        Some(text) if text.is_empty() => {
            Err("--contains is empty; give it text, or remove it".into())
        }
        text => Ok(text),
    }
}

pub struct Search<'a> {
    wanted: &'a [u8],
    /// The end of what came before, where a match may have begun.
    window: Vec<u8>,
}

impl<'a> Search<'a> {
    pub fn new(wanted: &'a str) -> Self {
        Self {
            wanted: wanted.as_bytes(),
            window: Vec::new(),
        }
    }

    /// Whether the text ends in this piece.
    pub fn found_in(&mut self, piece: &[u8]) -> bool {
        let stale = (self.window.len() + 1).saturating_sub(self.wanted.len());
        self.window.drain(..stale);
        self.window.extend_from_slice(piece);
        memmem::find(&self.window, self.wanted).is_some()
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
            let (wanted, reply) = (text(1..7), text(0..40));
            let size = random.usize(1..9);
            let mut search = Search::new(&wanted);
            let found = reply
                .as_bytes()
                .chunks(size)
                .any(|piece| search.found_in(piece));
            assert_eq!(
                found,
                reply.contains(&wanted),
                "{wanted} in {reply} by {size}"
            );
            assert!(search.window.len() < wanted.len() + size);
        }
    }
}
