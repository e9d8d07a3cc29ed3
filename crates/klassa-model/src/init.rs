//! Weight initialisation.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::error::Error;

/// The initial distribution of a layer's weights. Biases are initialised to 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Init {
    /// Uniform, with variance 2 / (inputs + units).
    #[default]
    XavierUniform,
    /// Normal, with variance 2 / (inputs + units).
    XavierNormal,
    /// Uniform, with variance 2 / inputs.
    HeUniform,
    /// Normal, with variance 2 / inputs.
    HeNormal,
    /// Normal, with variance 1 / inputs, recommended for SELU.
    LecunNormal,
    /// Normal, with explicit parameters. If `std` is 0, every weight equals `mean`.
    Normal {
        /// The mean.
        #[serde(default)]
        mean: f64,
        /// The standard deviation.
        std: f64,
    },
}

impl Init {
    /// Samples an `input_count` × `unit_count` weight matrix.
    pub(crate) fn sample_weights(
        self,
        input_count: usize,
        unit_count: usize,
        rng: &mut impl Rng,
    ) -> Result<Vec<f32>, Error> {
        let xavier_std = (2.0 / (input_count + unit_count) as f64).sqrt();
        let lecun_std = (1.0 / input_count as f64).sqrt();
        let (mean, std) = match self {
            Self::XavierUniform | Self::XavierNormal => (0.0, xavier_std),
            Self::HeUniform | Self::HeNormal => (0.0, lecun_std * 2f64.sqrt()),
            Self::LecunNormal => (0.0, lecun_std),
            Self::Normal { mean, std } => (mean, std),
        };
        if !(mean.is_finite() && std.is_finite() && std >= 0.0) {
            return Err(Error::Invalid(format!(
                "`init` requires a finite `mean` and a finite `std` of at least 0, \
                 got mean {mean} and std {std}"
            )));
        }
        let is_uniform = matches!(self, Self::XavierUniform | Self::HeUniform);
        let mut sample_unit_variance = || match is_uniform {
            true => (2.0 * rng.random::<f32>() - 1.0) * 3f32.sqrt(),
            false => rng.sample(StandardNormal),
        };
        Ok((0..input_count * unit_count)
            .map(|_| mean as f32 + std as f32 * sample_unit_variance())
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn init_json_matches_released_names() {
        let cases = [
            (Init::XavierUniform, r#"{"name":"xavier-uniform"}"#),
            (Init::XavierNormal, r#"{"name":"xavier-normal"}"#),
            (Init::HeUniform, r#"{"name":"he-uniform"}"#),
            (Init::HeNormal, r#"{"name":"he-normal"}"#),
            (Init::LecunNormal, r#"{"name":"lecun-normal"}"#),
            (Init::Normal { mean: 0.5, std: 2.0 }, r#"{"name":"normal","mean":0.5,"std":2.0}"#),
        ];
        for (init, json) in cases {
            assert_eq!(serde_json::to_string(&init).unwrap(), json);
            assert_eq!(serde_json::from_str::<Init>(json).unwrap(), init);
        }
    }
}
