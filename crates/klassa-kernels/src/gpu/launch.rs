//! A kernel launch as a value, so that it can be queued, compared and replayed.

use cubecl::{client::Client, prelude::*};

use super::{buffer::Buffer, variant::Variant};

/// The cubes of a launch. The Z axis is the member.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    /// Cubes for each member.
    pub cube_count: usize,
    /// Units in each cube.
    pub unit_count: usize,
    pub member_count: usize,
}

impl Grid {
    /// A grid with at least `unit_count` units for each member.
    pub fn cover_units(unit_count: usize, member_count: usize) -> Self {
        Self { cube_count: unit_count.div_ceil(128), unit_count: 128, member_count }
    }

    /// May round up to stay within the limit on each axis, so kernels check their index.
    pub fn get_cube_count(self) -> CubeCount {
        let y_count = self.cube_count.div_ceil(65_535).max(1);
        let x_count = self.cube_count.div_ceil(y_count).max(1);
        CubeCount::Static(x_count as u32, y_count as u32, self.member_count as u32)
    }

    pub fn get_cube_dim(self) -> CubeDim {
        CubeDim::new_1d(self.unit_count as u32)
    }
}

/// Everything about a launch that a replay cannot change. It keeps its buffers alive.
#[derive(Clone, Debug)]
pub struct Launch {
    /// Calls the kernel with the other fields.
    dispatch: fn(Arguments<'_>),
    grid: Grid,
    buffers: Vec<Buffer>,
    sizes: Vec<usize>,
    variant: Option<Variant>,
    /// Approximate multiply-adds, over all members.
    pub work: usize,
}

impl Launch {
    pub fn new(
        dispatch: fn(Arguments<'_>),
        grid: Grid,
        buffers: &[&Buffer],
        sizes: &[usize],
    ) -> Self {
        let buffers = buffers.iter().copied().cloned().collect();
        let work = grid.cube_count * grid.unit_count * grid.member_count;
        Self { dispatch, grid, buffers, sizes: sizes.into(), variant: None, work }
    }

    pub fn with_variant(self, variant: Variant, work: usize) -> Self {
        Self { variant: Some(variant), work, ..self }
    }

    pub fn get_first_buffer(&self) -> &Buffer {
        &self.buffers[0]
    }

    /// Launches the kernel, with the record whose position is word `slot` of `records`.
    pub fn run(&self, records: &Buffer, slot: usize) {
        (self.dispatch)(Arguments {
            client: &records.gpu().client,
            cube_count: self.grid.get_cube_count(),
            cube_dim: self.grid.get_cube_dim(),
            records: records.to_argument(),
            slot,
            launch: self,
        });
    }
}

impl PartialEq for Launch {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::fn_addr_eq(self.dispatch, other.dispatch)
            && (self.grid, self.variant) == (other.grid, other.variant)
            && (&self.buffers, &self.sizes) == (&other.buffers, &other.sizes)
    }
}

/// What the dispatch function of a [`Launch`] passes to its kernel.
pub struct Arguments<'a> {
    pub client: &'a Client,
    pub cube_count: CubeCount,
    pub cube_dim: CubeDim,
    pub records: BufferArg,
    pub slot: usize,
    launch: &'a Launch,
}

impl Arguments<'_> {
    pub fn get_buffers<const N: usize>(&self) -> [BufferArg; N] {
        assert_eq!(self.launch.buffers.len(), N);
        std::array::from_fn(|index| self.launch.buffers[index].to_argument())
    }

    pub fn get_sizes<const N: usize>(&self) -> [usize; N] {
        self.launch.sizes[..].try_into().expect("the launch has one size for each parameter")
    }

    pub fn get_variant(&self) -> Variant {
        self.launch.variant.expect("a matrix multiplication has a variant")
    }
}

/// Builds the [`Launch`] of a kernel whose parameters are `records`, `slot`, the listed buffers and
/// the listed sizes, in that order. Each listed name is a local variable.
///
/// The kernel runs without bounds checks, so the caller first asserts the shapes of its operands.
macro_rules! build_launch {
    ($kernel:ident, $grid:expr, [$($buffer:ident),+], [$($size:ident),+] $(,)?) => {
        $crate::gpu::launch::Launch::new(
            |arguments| {
                let [$($buffer),+] = arguments.get_buffers();
                let [$($size),+] = arguments.get_sizes();
                // SAFETY: the kernel indexes within the shapes that the caller has asserted.
                unsafe {
                    $kernel::launch_unchecked(
                        arguments.client,
                        arguments.cube_count,
                        arguments.cube_dim,
                        arguments.records,
                        arguments.slot,
                        $($buffer,)+
                        $($size,)+
                    )
                }
            },
            $grid,
            &[$($buffer),+],
            &[$($size),+],
        )
    };
}

pub(super) use build_launch;
