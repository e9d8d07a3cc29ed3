//! The compile-time variants of the matrix multiplication, and which suit a shape and an adapter.

use cubecl::ir::{DeviceProperties, ElemType, FloatKind};

/// Which product of a dense layer is computed. It decides the operand layouts and the epilogue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Product {
    /// input · weights, then the bias and the transfer.
    Forward,
    /// delta · weightsᵀ, then the derivative of the transfer.
    Backward,
    /// inputᵀ · delta, then the update of the weights and the bias.
    Update,
}

/// The type that operands are rounded to in shared memory. Sums are always `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OperandType {
    F32,
    Bf16,
    F16,
}

/// Sides of the square output tile of a cube.
pub const TILE_SIZES: [usize; 3] = [128, 64, 32];

/// Cubes that keep a large GPU busy.
const MIN_CUBE_COUNT: usize = 128;

/// Below this depth a product is bound by its epilogue, and 16-bit operands gain nothing.
const MIN_COOPERATIVE_DEPTH: usize = 64;

/// Planes that multiply cooperative matrices in a cube.
pub const PLANE_COUNT: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    pub product: Product,
    pub tile_size: usize,
    pub operand_type: OperandType,
    /// Side of a cooperative matrix; 0 for `f32` operands.
    pub fragment_size: usize,
    /// Units in a cube.
    pub unit_count: usize,
}

impl Variant {
    pub fn new_f32(product: Product, tile_size: usize) -> Self {
        let operand_type = OperandType::F32;
        Self { product, tile_size, operand_type, fragment_size: 0, unit_count: 256 }
    }

    /// Returns `None` if the adapter has no square cooperative matrices of `operand_type`.
    pub fn with_operand_type(
        self,
        operand_type: OperandType,
        properties: &DeviceProperties,
    ) -> Option<Self> {
        let element = ElemType::Float(match operand_type {
            OperandType::F32 => return Some(Self::new_f32(self.product, self.tile_size)),
            OperandType::Bf16 => FloatKind::BF16,
            OperandType::F16 => FloatKind::F16,
        });
        let types = [element, element, ElemType::Float(FloatKind::F32)];
        let fragment_size = [16, 8].into_iter().find(|&size| {
            properties.features.matmul.cmma.iter().any(|config| {
                [config.a_type, config.b_type, config.cd_type] == types
                    && [config.m, config.n, config.k] == [size as u32; 3]
            })
        })?;
        // With planes smaller than the largest, the extra ones only load and store.
        let unit_count = (PLANE_COUNT * properties.hardware.plane_size_max as usize).max(256);
        (unit_count <= 512).then_some(Self { operand_type, fragment_size, unit_count, ..self })
    }

    /// Returns the variants for an output of `shape`, from the fastest to the safest.
    pub fn list_candidates(
        product: Product,
        [row_count, column_count, depth]: [usize; 3],
        member_count: usize,
        allows_16_bit: bool,
        properties: &DeviceProperties,
    ) -> impl Iterator<Item = Self> {
        let count_tiles = |size: usize| row_count.div_ceil(size) * column_count.div_ceil(size);
        // A large tile reads less memory, but must fill the GPU and not be mostly padding.
        let is_suitable = |&size: &usize| {
            member_count * count_tiles(size) >= MIN_CUBE_COUNT
                && 3 * 4 * count_tiles(size) <= 4 * count_tiles(size / 2)
        };
        let tile_size = TILE_SIZES.into_iter().find(is_suitable).unwrap_or(TILE_SIZES[2]);
        let is_cooperative = allows_16_bit && depth >= MIN_COOPERATIVE_DEPTH;
        let preferred = Self::new_f32(product, tile_size);
        // bf16 has the range of f32, so unlike f16 it needs no pass to find a scale.
        let cooperative = [OperandType::Bf16, OperandType::F16]
            .into_iter()
            .filter(move |_| is_cooperative)
            .filter_map(move |operand_type| preferred.with_operand_type(operand_type, properties));
        let other_tiles =
            TILE_SIZES.into_iter().rev().map(move |size| Self::new_f32(product, size));
        cooperative.chain([preferred]).chain(other_tiles)
    }

    pub fn is_cooperative(self) -> bool {
        self.operand_type != OperandType::F32
    }

    /// Depth that is staged in shared memory at a time.
    pub fn block_depth(self) -> usize {
        (if self.is_cooperative() { 4096 } else { 2048 }) / self.tile_size
    }

    /// Groups of units that each sum a part of the depth. A small tile would leave them idle otherwise.
    pub fn split_count(self) -> usize {
        match (self.tile_size, self.is_cooperative()) {
            (32, true) => 2,
            (32, false) => 4,
            _ => 1,
        }
    }

    /// The block of the left operand, or with `is_right` of the right one.
    pub fn get_block_layout(self, is_right: bool) -> BlockLayout {
        let is_depth_major = match self.product {
            Product::Forward => is_right,
            Product::Backward => false,
            Product::Update => true,
        };
        let [row_count, column_count] = match is_depth_major {
            true => [self.block_depth(), self.tile_size],
            false => [self.tile_size, self.block_depth()],
        };
        BlockLayout {
            is_depth_major,
            is_interleaved: !is_depth_major && !self.is_cooperative(),
            row_count,
            vector_count: column_count / 4,
            // 16 bytes of padding put consecutive rows in different memory banks.
            pitch: column_count / 4 + if self.is_cooperative() { 2 } else { 1 },
            unit_count: self.unit_count,
        }
    }
}

/// How a block of one operand lies in shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockLayout {
    /// Whether its rows run along the depth of the product.
    pub is_depth_major: bool,
    /// Whether row 4i + j is stored at j·`row_count`/4 + i, so that units that each read four rows
    /// use different memory banks.
    pub is_interleaved: bool,
    pub row_count: usize,
    pub vector_count: usize,
    /// Vectors from one row to the next.
    pub pitch: usize,
    pub unit_count: usize,
}

impl BlockLayout {
    /// Vectors that each unit copies.
    pub fn part_count(self) -> usize {
        self.row_count * self.vector_count / self.unit_count
    }

    pub fn len(self) -> usize {
        self.row_count * self.pitch
    }
}
