//! The random streams that derive from the `seed` setting.

use rand::{Rng, SeedableRng, rngs::Xoshiro256PlusPlus};

/// One source of randomness per stage.
pub(crate) struct Seeds {
    /// Seeds the validation split and the assignment of streamed rows to shards.
    pub split_seed: u64,
    /// Generates the initial parameters, in member order.
    pub init_rng: Xoshiro256PlusPlus,
    /// Generates each member's seed for batch order, noise and dropout.
    pub member_seed_rng: Xoshiro256PlusPlus,
}

impl Seeds {
    /// Derives the streams from `seed`. Reordering the draws would change every seeded model.
    pub fn new(seed: u64) -> Self {
        let mut init_rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let split_seed = init_rng.next_u64();
        let member_seed_rng = Xoshiro256PlusPlus::seed_from_u64(init_rng.next_u64());
        Self { split_seed, init_rng, member_seed_rng }
    }
}
