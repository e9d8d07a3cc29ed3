//! Generates `data/people.csv` on standard output. The data is synthetic: `politics` is an
//! arbitrary function of the features plus noise, and describes no real person.

use std::fmt::Write;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

const STATES: [(&str, f64); 3] = [("michigan", 0.3), ("nebraska", -0.1), ("oklahoma", -0.4)];

fn generate_csv() -> Result<String, std::fmt::Error> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut csv = String::from("sex,age,state,income,politics\n");
    for _ in 0..300 {
        let (sex, sex_effect) = if rng.random() { ("F", 0.3) } else { ("M", -0.3) };
        let (state, state_effect) = STATES[rng.random_range(0..STATES.len())];
        let age: u32 = rng.random_range(18..70);
        let income = 100 * (120 + 7 * age + rng.random_range(0..250));
        let age_effect = ((f64::from(age) - 50.0) / 22.0).powi(2) - 0.6;
        let income_effect = (55_000.0 - f64::from(income)) / 30_000.0;
        let politics = match sex_effect
            + state_effect
            + age_effect
            + income_effect
            + rng.random_range(-0.4..0.4)
        {
            ..-0.5 => "conservative",
            0.4.. => "liberal",
            _ => "moderate",
        };
        writeln!(csv, "{sex},{age},{state},{income},{politics}")?;
    }
    Ok(csv)
}

fn main() -> std::fmt::Result {
    print!("{}", generate_csv()?);
    Ok(())
}

#[test]
fn bundled_csv_matches_generator_output() {
    assert_eq!(generate_csv().unwrap(), include_str!("data/people.csv"));
}
