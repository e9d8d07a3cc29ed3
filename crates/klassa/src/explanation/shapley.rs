//! The coalitions that are evaluated for Shapley values, and the values that follow from them.

use rand::{SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

/// Up to this many players, every coalition is evaluated.
const MAX_EXACT_PLAYER_COUNT: usize = 6;
/// The approximate number of coalitions for more players. Two permutations are the minimum.
const TARGET_COALITION_COUNT: usize = 96;

/// The coalitions between the empty and the full one. They depend only on the player count, so a row's
/// explanation does not depend on the other rows.
pub(super) enum Design {
    /// Every coalition of this many players, in the order of their bit masks.
    Exact(usize),
    /// The prefixes of these permutations. Each is followed by its reverse, which makes the estimate
    /// exact for interactions of two players.
    Permutations(Vec<Vec<usize>>),
}

impl Design {
    pub fn new(player_count: usize) -> Self {
        if player_count <= MAX_EXACT_PLAYER_COUNT {
            return Self::Exact(player_count);
        }
        let (mut rng, mut order) =
            (Xoshiro256PlusPlus::seed_from_u64(0), Vec::from_iter(0..player_count));
        let draw_pair = |_| {
            order.shuffle(&mut rng);
            [order.clone(), order.iter().rev().copied().collect()]
        };
        Self::Permutations(
            (0..(TARGET_COALITION_COUNT / 2 / (player_count - 1)).max(1))
                .flat_map(draw_pair)
                .collect(),
        )
    }

    /// Calls `add_coalition` for each coalition, with whether it extends the previous one instead of
    /// the empty one, and the players that it adds.
    pub fn for_each_coalition(&self, mut add_coalition: impl FnMut(bool, &[usize])) {
        match self {
            &Self::Exact(player_count) => (1..(1usize << player_count) - 1).for_each(|mask| {
                add_coalition(
                    false,
                    &Vec::from_iter((0..player_count).filter(|player| mask >> player & 1 == 1)),
                );
            }),
            Self::Permutations(orders) => orders.iter().for_each(|order| {
                (0..order.len() - 1)
                    .for_each(|index| add_coalition(index > 0, &order[index..=index]));
            }),
        }
    }

    /// Returns the value of each player, given the `values` of the coalitions in order. The result sums
    /// to `full_value` − `empty_value`.
    pub fn compute_values(
        &self,
        [empty_value, full_value]: [f64; 2],
        values: &mut impl Iterator<Item = f64>,
    ) -> Vec<f64> {
        match self {
            &Self::Exact(player_count) => {
                let inner_count = (1usize << player_count).saturating_sub(2);
                let values: Vec<_> = [empty_value]
                    .into_iter()
                    .chain(values.take(inner_count))
                    .chain([full_value])
                    .collect();
                let compute_factorial = |count: usize| (1..=count).product::<usize>() as f64;
                let compute_value = |player: usize| {
                    let masks = (0..1usize << player_count).filter(|mask| mask >> player & 1 == 0);
                    let terms = masks.map(|mask| {
                        let size = mask.count_ones() as usize;
                        compute_factorial(size)
                            * compute_factorial(player_count - size - 1)
                            * (values[mask | 1 << player] - values[mask])
                    });
                    terms.sum::<f64>() / compute_factorial(player_count)
                };
                (0..player_count).map(compute_value).collect()
            }
            Self::Permutations(orders) => {
                let mut sums = vec![0.0; orders[0].len()];
                for order in orders {
                    let mut previous_value = empty_value;
                    for (value, &player) in
                        values.take(order.len() - 1).chain([full_value]).zip(order)
                    {
                        sums[player] += (value - previous_value) / orders.len() as f64;
                        previous_value = value;
                    }
                }
                sums
            }
        }
    }
}
