//! What instructions cost as scalars and as vectors. Both vectorisers weigh their plans by this.
//!
//! A price is the share of a processor's throughput that an instruction takes, in eighths of a cycle. Latency is
//! left out, since the work that is vectorised is independent. A vector pays for each register that it takes,
//! and for each instruction of the back end's expansion where the target has none of its own.

use windlass_ir::{Opcode, TargetCosts, Type, VectorUnit};

/// Simple arithmetic on a scalar, and on a register of lanes.
const SCALAR: u32 = 2;
const LANES: u32 = 2;
const LOAD: u32 = 3;
const STORE: u32 = 6;
const SHUFFLE: u32 = 4;
/// Moving one lane between a vector and a scalar.
const CROSSING: u32 = 6;

#[derive(Clone, Copy)]
pub(crate) struct Prices {
    pub(crate) unit: VectorUnit,
    /// How many vector registers there are.
    pub(crate) available: u32,
}

impl From<TargetCosts> for Prices {
    fn from(costs: TargetCosts) -> Self {
        Self { unit: costs.vectors, available: costs.vector_registers }
    }
}

/// Whether vectors with such lanes are kept in registers and computed there.
pub(crate) fn is_lane(ty: Type) -> bool {
    matches!(ty, Type::I1 | Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::F32 | Type::F64 | Type::PTR)
}

/// Whether an opcode does to each lane of its vectors what it does to scalars.
pub(crate) fn is_lanewise(op: Opcode) -> bool {
    (Opcode::Add..=Opcode::Freeze).contains(&op) && op != Opcode::SelectBranchless
}

impl Prices {
    pub(crate) fn registers(self, ty: Type) -> u32 {
        ty.bytes().div_ceil(self.unit.bytes())
    }

    fn is_neon(self) -> bool {
        self.unit == VectorUnit::Neon
    }

    /// An instruction on scalars. The type is that of its result, or of what it compares or stores.
    pub(crate) fn scalar(self, op: Opcode, ty: Type) -> u32 {
        use Opcode::*;
        match op {
            Trunc | Freeze | Ptrtoint | Inttoptr | Jump | Assume => 0,
            // These are mostly part of a load or of an address.
            Zext | Sext | Ptradd => SCALAR / 2,
            Load => LOAD,
            Store => STORE,
            Select if ty.is_float() => 3 * SCALAR,
            Mul | Fadd | Fsub | Fmul | Fma | Fcmp | Smin | Smax | Umin | Umax | Abs | Br => 2 * SCALAR,
            Umulh | Smulh | Fpext | Fptrunc | Copysign | Floor | Ceil | Ftrunc | Nearest | Switch => {
                3 * SCALAR
            }
            Sitofp | Uitofp | Fptosi | Fptoui | UaddSat | UsubSat => 4 * SCALAR,
            SaddSat | SsubSat | FptosiSat | FptouiSat | Fmin | Fmax | Fminnum | Fmaxnum => 6 * SCALAR,
            Bitrev if !self.is_neon() => 12 * SCALAR,
            Fdiv | Sqrt => 14 * SCALAR + ty.bytes(),
            Udiv | Sdiv | Urem | Srem => 24 * SCALAR + 4 * ty.bytes(),
            Frem => 100 * SCALAR,
            _ => SCALAR,
        }
    }

    /// A [lanewise](is_lanewise) instruction that gives `ty` from a last operand of type `from`. A mask is
    /// named by the integers that it is kept as. `is_uniform` says that all lanes of that operand are the same.
    pub(crate) fn lanewise(self, op: Opcode, ty: Type, from: Type, is_uniform: bool) -> u32 {
        let widest = if from.lane_bits() > ty.lane_bits() { from } else { ty };
        let each = match op {
            _ if (Opcode::Zext..=Opcode::FptouiSat).contains(&op) => return self.conversion(op, ty, from),
            _ => self.instructions(op, widest.lane().bytes(), is_uniform),
        };
        each.map_or_else(|| self.lane_by_lane(op, widest), |each| each * LANES * self.registers(widest))
    }

    fn lane_by_lane(self, op: Opcode, ty: Type) -> u32 {
        ty.lanes() * (self.scalar(op, ty.lane()) + CROSSING * (1 + op.info().operands.len() as u32))
    }

    /// How many simple instructions an operation on one register is worth, unless it goes lane by lane.
    fn instructions(self, op: Opcode, size: u32, is_uniform: bool) -> Option<u32> {
        use Opcode::*;
        let (is_neon, is_sse) = (self.is_neon(), self.unit == VectorUnit::Sse);
        let by_size = |counts: [u32; 4]| counts[size.ilog2() as usize];
        Some(match op {
            Freeze | Bitcast | Ptrtoint | Inttoptr => 0,
            Udiv | Sdiv | Urem | Srem | Frem => return None,
            Umulh | Smulh | UmulOverflows | SmulOverflows if size == 8 => return None,
            Fma if is_sse => return None,
            Fdiv | Sqrt => 14 + size / 2,
            Fadd | Fsub | Fmul | Fma | Fcmp | Floor | Ceil | Ftrunc | Nearest | Select => 2,
            Copysign => 3,
            Fmin | Fmax | Fminnum | Fmaxnum => 2 + 4 * u32::from(!is_neon),
            Mul if is_neon => by_size([2, 2, 2, 12]),
            Mul => by_size([8, 2, 3, 10]),
            Umulh | Smulh if is_neon => 6,
            Umulh | Smulh => by_size([14, 2, 8, 0]),
            Shl | Lshr | Ashr if is_neon => 2,
            Ashr if is_uniform => by_size([5, 2, 2, 4]),
            Shl | Lshr if is_uniform => by_size([3, 2, 2, 2]),
            Shl | Lshr | Ashr if is_sse && size == 8 => return None,
            Shl | Lshr | Ashr if is_sse || size < 4 => 24,
            Shl | Lshr | Ashr => 2 + 4 * u32::from(op == Ashr && size == 8),
            Rotl | Rotr | Fshl | Fshr => 2 + 2 * self.instructions(Shl, size, is_uniform)?,
            Smin | Smax | Umin | Umax | Abs if size == 8 => 4,
            UaddSat | UsubSat if size > 2 && !is_neon => 4,
            SaddSat | SsubSat if size > 2 && !is_neon => 9,
            UaddOverflows | UsubOverflows | SaddOverflows | SsubOverflows => 5,
            UmulOverflows | SmulOverflows => 20,
            Bswap => 2,
            Clz | Bitrev if is_neon && size < 8 => 3,
            Popcnt => (if is_neon { 1 } else { 8 }) + 4 * size.ilog2(),
            Ctz => 3 + self.instructions(Popcnt, size, false)?,
            Clz | Bitrev => 16 + self.instructions(Popcnt, size, false)?,
            _ => 1,
        })
    }

    fn conversion(self, op: Opcode, ty: Type, from: Type) -> u32 {
        use Opcode::*;
        let (widest, narrowest) = if from.lane_bits() > ty.lane_bits() { (from, ty) } else { (ty, from) };
        let has_instruction = self.is_neon() || matches!(op, Sitofp | Fptosi);
        match op {
            Zext | Sext | Trunc | Fpext | Fptrunc => self.resize(ty, from),
            Sitofp | Uitofp if from.lane_bits() > ty.lane_bits() => self.lane_by_lane(op, widest),
            Fptosi | Fptoui | FptosiSat | FptouiSat if ty.lane_bits() == 64 && !self.is_neon() => {
                self.lane_by_lane(op, widest)
            }
            _ => {
                let is_direct = has_instruction && (self.is_neon() || from.lane() != Type::I64);
                self.registers(widest) * LANES * if is_direct { 2 } else { 8 }
                    + self.resize(widest, narrowest)
            }
        }
    }

    /// Changing the width of a vector's lanes.
    pub(crate) fn resize(self, ty: Type, from: Type) -> u32 {
        let (to_bits, from_bits) = (ty.lane_bits(), from.lane_bits());
        let (least, most) = (to_bits.min(from_bits), to_bits.max(from_bits));
        let steps = [8, 16, 32].into_iter().filter(|bits| (least..most).contains(bits));
        let registers: u32 = steps.map(|bits| (bits * ty.lanes()).div_ceil(8 * self.unit.bytes())).sum();
        match self.unit {
            _ if to_bits == from_bits => 0,
            VectorUnit::Neon if to_bits > from_bits => 2 * registers * LANES,
            VectorUnit::Neon => registers * LANES,
            _ if to_bits > from_bits => (2 * self.registers(ty) - self.registers(from)) * SHUFFLE,
            VectorUnit::Sse => registers * (SHUFFLE + LANES),
            _ => registers * (2 * SHUFFLE + LANES),
        }
    }

    /// What it adds to a load to extend its lanes.
    pub(crate) fn extend_load(self, ty: Type, from: Type) -> u32 {
        if self.is_neon() { self.resize(ty, from) } else { self.registers(ty) * SHUFFLE }
    }

    /// A `load` or a `store` of a whole vector.
    pub(crate) fn access(self, op: Opcode, ty: Type) -> u32 {
        // What doesn't fill a register goes in pieces that are powers of two.
        let pieces = (ty.bytes() % self.unit.bytes()).count_ones();
        let each = if op == Opcode::Load { LOAD } else { STORE };
        (ty.bytes() / self.unit.bytes() + pieces) * each + pieces.saturating_sub(1) * SHUFFLE
    }

    /// A `masked_load`, a `masked_store`, a `gather` or a `scatter`.
    pub(crate) fn masked(self, op: Opcode, ty: Type) -> u32 {
        let is_native = self.unit == VectorUnit::Avx2 && ty.lane_bits() >= 32;
        match op {
            Opcode::MaskedLoad if is_native => self.registers(ty) * 2 * LOAD,
            // Some processors take about a cycle for each lane.
            Opcode::MaskedStore if is_native => ty.lanes() * STORE,
            Opcode::Gather if is_native => ty.lanes() * (LOAD + CROSSING),
            _ => ty.lanes() * (STORE + 3 * CROSSING + 2 * SCALAR),
        }
    }

    /// A `shuffle` that gives `ty`, where each register of that has lanes from so many others.
    pub(crate) fn shuffle(self, ty: Type, sources: u32) -> u32 {
        let crosses_halves = ty.bytes() > 16 && self.unit == VectorUnit::Avx2;
        let steps = match ty.lane_bits() {
            ..32 if !self.is_neon() => 2 * sources - 1,
            _ => sources.max(2) - 1,
        };
        self.registers(ty) * (steps + u32::from(crosses_halves && sources > 1)) * SHUFFLE
    }

    /// Picking a field out of so many that were loaded together, or its share of interleaving them for a store.
    pub(crate) fn field(self, ty: Type, fields: u32) -> u32 {
        match fields {
            ..=4 if self.is_neon() => self.registers(ty) * LANES,
            _ => self.shuffle(ty, fields.min(ty.lanes())),
        }
    }

    /// How long an instruction that accumulates takes to give its result.
    pub(crate) fn latency(self, op: Opcode, ty: Type) -> u32 {
        8 * match op {
            Opcode::Mul => 10,
            _ if ty.is_float() || ty.lane_bits() == 64 && op >= Opcode::Smin => 4,
            _ => 1,
        }
    }

    pub(crate) fn splat(self, ty: Type) -> u32 {
        if ty.is_float() { SHUFFLE } else { CROSSING }
    }

    /// Putting a scalar in a lane, or taking one out.
    pub(crate) fn lane_move(self, ty: Type) -> u32 {
        if ty.is_float() { SHUFFLE } else { CROSSING }
    }

    /// A `reduce` by the like of `op`.
    pub(crate) fn reduce(self, op: Opcode, ty: Type) -> u32 {
        let step = self.instructions(op, ty.lane().bytes(), false).unwrap_or(1) * LANES;
        let within = ty.lanes().min(self.unit.bytes() / ty.lane().bytes()).ilog2();
        (self.registers(ty) - 1) * step + within * (step + SHUFFLE) + self.lane_move(ty)
    }
}
