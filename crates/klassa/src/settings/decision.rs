//! The `decision` setting.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::cost_matrix::CostMatrix;
use crate::error::{Error, Result};

/// What the predicted classes should achieve. A fit turns it into a
/// [`DecisionRule`](crate::DecisionRule), using its held-out rows. The probabilities are unchanged.
///
/// Every variant but `LeastCost` is parsed from, and serialised as, the text in its description.
///
/// ```
/// use klassa::Decision;
///
/// assert_eq!("recall:fraud=0.8".parse::<Decision>()?, Decision::Recall("fraud".into(), 0.8));
/// assert!("recall:fraud=80".parse::<Decision>().is_err());
/// # Ok::<(), klassa::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredDecision", into = "StoredDecision")]
#[non_exhaustive]
pub enum Decision {
    /// `likeliest`: the class with the highest probability.
    #[default]
    Likeliest,
    /// `balanced-accuracy`: the highest mean recall.
    BalancedAccuracy,
    /// `f1`: the highest macro F1.
    F1,
    /// `f1:CLASS`: the highest F1 of one class.
    ClassF1(String),
    /// `recall:CLASS=FLOOR`: the highest precision of the class at which its recall reaches the floor.
    Recall(String, f64),
    /// `precision:CLASS=FLOOR`: the highest recall of the class at which its precision reaches the floor.
    Precision(String, f64),
    /// The least expected cost.
    LeastCost(CostMatrix),
}

#[derive(Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "a goal such as \"f1\", or costs by true class and then by predicted class"
)]
enum StoredDecision {
    Text(String),
    Costs(CostMatrix),
}

impl Decision {
    /// Returns an error if a floor is out of range.
    pub(crate) fn check_floor(&self) -> Result<()> {
        match self {
            Self::Recall(_, floor) | Self::Precision(_, floor)
                if !(*floor > 0.0 && *floor <= 1.0) =>
            {
                Err(Error::Settings(format!(
                    "the floor in `decision` {:?} must be above 0 and at most 1",
                    self.to_string()
                )))
            }
            _ => Ok(()),
        }
    }
}

impl FromStr for Decision {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, argument) =
            text.split_once(':').map_or((text, None), |(name, argument)| (name, Some(argument)));
        let floor = argument.and_then(|argument| {
            let (class, floor) = argument.rsplit_once('=')?;
            Some((class.trim().to_owned(), floor.trim().parse().ok()?))
        });
        let decision = match (&*name.trim().to_lowercase().replace('_', "-"), argument, floor) {
            ("likeliest" | "most-probable", None, _) => Self::Likeliest,
            ("balanced-accuracy" | "balanced", None, _) => Self::BalancedAccuracy,
            ("f1", None, _) => Self::F1,
            ("f1", Some(class), _) => Self::ClassF1(class.trim().into()),
            ("recall", _, Some((class, floor))) => Self::Recall(class, floor),
            ("precision", _, Some((class, floor))) => Self::Precision(class, floor),
            _ => {
                return Err(Error::Settings(format!(
                    "invalid `decision` {text:?}: expected likeliest, balanced-accuracy, f1, f1:CLASS, recall:CLASS=FLOOR or precision:CLASS=FLOOR"
                )));
            }
        };
        decision.check_floor().map(|()| decision)
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Likeliest => f.write_str("likeliest"),
            Self::BalancedAccuracy => f.write_str("balanced-accuracy"),
            Self::F1 => f.write_str("f1"),
            Self::ClassF1(class) => write!(f, "f1:{class}"),
            Self::Recall(class, floor) => write!(f, "recall:{class}={floor}"),
            Self::Precision(class, floor) => write!(f, "precision:{class}={floor}"),
            Self::LeastCost(_) => f.write_str("least cost"),
        }
    }
}

impl TryFrom<StoredDecision> for Decision {
    type Error = Error;

    fn try_from(stored: StoredDecision) -> Result<Self> {
        match stored {
            StoredDecision::Text(text) => text.parse(),
            StoredDecision::Costs(costs) => Ok(Self::LeastCost(costs)),
        }
    }
}

impl From<Decision> for StoredDecision {
    fn from(decision: Decision) -> Self {
        match decision {
            Decision::LeastCost(costs) => Self::Costs(costs),
            _ => Self::Text(decision.to_string()),
        }
    }
}
