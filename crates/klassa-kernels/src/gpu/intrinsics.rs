//! Small functions that all kernels share.

use cubecl::prelude::*;

pub type Vec4<E> = Vector<E, Const<4>>;

/// Returns the index of this cube among those of its member.
#[cube]
pub fn get_cube_index() -> usize {
    (CUBE_POS_Y * CUBE_COUNT_X + CUBE_POS_X) as usize
}

/// Returns the index of this unit among those of its member.
#[cube]
pub fn get_unit_index() -> usize {
    get_cube_index() * CUBE_DIM as usize + UNIT_POS as usize
}

#[cube]
pub fn get_member_index() -> usize {
    CUBE_POS_Z as usize
}

/// Returns where this member's part of the record of launch `slot` starts. Each part has
/// `member_len` words.
#[cube]
pub fn locate_record(records: &[u32], slot: usize, member_len: usize) -> usize {
    records[slot] as usize + get_member_index() * member_len
}

#[cube]
pub fn read_float(records: &[u32], index: usize) -> f32 {
    f32::reinterpret(records[index])
}

#[cube]
pub fn splat(value: f32) -> Vec4<f32> {
    Vector::new(value)
}

/// Returns the sum, or with `is_maximum` the maximum, of `value` over the cube's `unit_count` units.
/// `unit_count` is a power of two, and at most the length of `scratch`.
#[cube]
pub fn reduce_cube(
    scratch: &mut [Vec4<f32>],
    value: Vec4<f32>,
    #[comptime] unit_count: usize,
    #[comptime] is_maximum: bool,
) -> Vec4<f32> {
    let unit = UNIT_POS as usize;
    scratch[unit] = value;
    sync_cube();
    for level in 0..comptime!(unit_count.ilog2() as usize) {
        let distance = comptime!(unit_count / 2) >> level;
        if unit < distance {
            let (own, other) = (scratch[unit], scratch[unit + distance]);
            scratch[unit] = if is_maximum { own.max(other) } else { own + other };
        }
        sync_cube();
    }
    let result = scratch[0];
    sync_cube();
    result
}
