//! What the mid-end may know of a target.

/// The instructions that a target has for vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum VectorUnit {
    /// SSE4.2, which every `x86-64-v2` has.
    Sse,
    /// AVX2, with FMA.
    Avx2,
    /// NEON.
    Neon,
}

impl VectorUnit {
    /// The size of its widest register.
    pub fn bytes(self) -> u32 {
        if self == Self::Avx2 { 32 } else { 16 }
    }
}

/// The facts about a target that make one form of a loop cheaper than another. They never change what is correct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TargetCosts {
    /// How many integer registers the allocator has.
    pub registers: u32,
    /// How many of those a call preserves.
    pub preserved_registers: u32,
    /// How many registers there are for floats and vectors.
    pub vector_registers: u32,
    /// Whether an address may have both an index and a constant offset. Such a target scales an index by 2, 4 or 8,
    /// and another only by the size of the access.
    pub has_indexed_offsets: bool,
    /// What vectorised code is priced for.
    pub vectors: VectorUnit,
    /// The bytes in the two data caches nearest a core, as most of the target's CPUs have at least.
    pub caches: [u32; 2],
    /// The bytes in one of their lines.
    pub cache_line: u32,
}

impl TargetCosts {
    /// Those of `x86-64-v2`, which are also used where no target is named.
    pub const X64: Self = Self {
        registers: 15,
        preserved_registers: 6,
        vector_registers: 16,
        has_indexed_offsets: true,
        vectors: VectorUnit::Sse,
        caches: [32 << 10, 256 << 10],
        cache_line: 64,
    };
    /// Those of `x86-64-v3`.
    pub const X64_AVX2: Self = Self { vectors: VectorUnit::Avx2, caches: [32 << 10, 512 << 10], ..Self::X64 };
    /// Those of AArch64.
    pub const AARCH64: Self = Self {
        registers: 26,
        preserved_registers: 10,
        vector_registers: 32,
        has_indexed_offsets: false,
        vectors: VectorUnit::Neon,
        caches: [64 << 10, 512 << 10],
        cache_line: 64,
    };
    /// Those of Apple's AArch64 CPUs. Their second cache is shared, and this is about one core's part.
    pub const AARCH64_APPLE: Self = Self { caches: [128 << 10, 2 << 20], cache_line: 128, ..Self::AARCH64 };

    /// Whether an access of so many bytes can multiply its index by `scale`.
    pub fn scales_index(&self, scale: u32, bytes: u32) -> bool {
        scale == 1
            || scale.is_power_of_two()
                && if self.has_indexed_offsets { scale <= 8 } else { scale == bytes && bytes <= 16 }
    }
}

impl Default for TargetCosts {
    fn default() -> Self {
        Self::X64
    }
}
