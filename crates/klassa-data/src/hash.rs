//! Hash functions whose results never change, since models store values that depend on them.

use std::hash::{BuildHasher, BuildHasherDefault, Hash, Hasher};

/// Hashes `value` under `salt`, with two rounds of the SplitMix64 finaliser.
#[inline]
pub fn mix_hash(salt: u64, value: u64) -> u64 {
    create_salted_hasher(salt)(value)
}

/// Returns [`mix_hash`] for one `salt`, whose half of the work is done once.
pub(crate) fn create_salted_hasher(salt: u64) -> impl Fn(u64) -> u64 + Copy {
    let key = finalize_hash(salt.wrapping_add(0x9e37_79b9_7f4a_7c15));
    move |value| finalize_hash(key ^ value)
}

fn finalize_hash(mut state: u64) -> u64 {
    state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ state >> 31
}

/// Hashes the bytes of `text`, eight at a time.
pub fn hash_text(text: &str) -> u64 {
    let read_word = |bytes: &[u8]| bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    text.as_bytes().chunks(8).map(read_word).fold(text.len() as u64, mix_hash)
}

/// Hashes each of `values`.
pub fn hash_values(values: impl IntoIterator<Item = impl Hash>) -> Vec<u64> {
    values.into_iter().map(|value| BuildHasherDefault::<MixHasher>::new().hash_one(value)).collect()
}

#[derive(Default)]
struct MixHasher(u64);

impl Hasher for MixHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, &byte| mix_hash(hash, byte.into()));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
