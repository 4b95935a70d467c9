//! Verifying a server's certificate that is marked as an authority.
//!
//! `openssl req -x509` marks all that it makes. OpenSSL does not mind, but webpki refuses such a
//! certificate outright. So webpki is shown a copy without the mark, which keeps all its other
//! rules in force, while the signature is checked against the original.

use memchr::memmem;
use rustls::pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm};

/// The object identifier of the basic constraints, in DER.
const BASIC_CONSTRAINTS: &[u8] = b"\x06\x03\x55\x1d\x13";
const TRUE: &[u8] = b"\x01\x01\xff";

/// A certificate with `CA:TRUE` turned into `CA:FALSE`.
pub fn unmarked(certificate: &[u8]) -> Option<Vec<u8>> {
    let mut copy = certificate.to_vec();
    let start = memmem::rfind(&copy, BASIC_CONSTRAINTS)? + BASIC_CONSTRAINTS.len();
    let is_critical = copy[start..].starts_with(TRUE);
    match &mut copy[start + if is_critical { TRUE.len() } else { 0 }..] {
        // An octet string, around a sequence, which starts with the mark.
        [0x04, _, 0x30, _, 0x01, 0x01, mark @ 0xff, ..] => *mark = 0,
        _ => return None,
    }
    Some(copy)
}

/// An algorithm that takes any signed part of `copy` for the same part of `original`.
#[derive(Debug)]
pub struct OnOriginal<'a> {
    pub algorithm: &'a dyn SignatureVerificationAlgorithm,
    pub copy: &'a [u8],
    pub original: &'a [u8],
}

impl SignatureVerificationAlgorithm for OnOriginal<'_> {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let message = match memmem::find(self.copy, message) {
            Some(start) => &self.original[start..][..message.len()],
            None => message,
        };
        (self.algorithm).verify_signature(public_key, message, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}
