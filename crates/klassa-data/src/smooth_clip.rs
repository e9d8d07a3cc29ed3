//! The function that bounds a scaled input without a kink.

/// The bound on the magnitude of a clipped input.
pub(crate) const CLIP_BOUND: f32 = 3.0;

/// An input is first clamped to this magnitude, so that its square is finite.
pub const MAX_UNCLIPPED_MAGNITUDE: f32 = 1e9;

/// Returns z / √(1 + (z / [`CLIP_BOUND`])²).
#[inline(always)]
pub(crate) fn clip_smoothly(z: f32) -> f32 {
    let z = z.clamp(-MAX_UNCLIPPED_MAGNITUDE, MAX_UNCLIPPED_MAGNITUDE);
    z / (1.0 + (z / CLIP_BOUND).powi(2)).sqrt()
}
