//! The AArch64 back end of Windlass: an instruction table, selection rules, frames and an encoder.

mod atomics;
mod combine;
mod encode;
mod finish;
mod frame;
mod immediates;
mod inst;
mod lower;
mod merge;
mod print;
mod regs;
#[cfg(feature = "samples")]
mod samples;
mod sequences;
mod table;

use windlass_ir::{
    CallConv, Effect, Flags, FloatCond, Inst, IntCond, Mem, Opcode, Ordering, Reduction, Type, Value,
};
use windlass_machine::abi::Convention;
use windlass_machine::syntax::{Namer, ObjectFormat};
use windlass_machine::{
    Anchors, Area, BranchForms, DwarfRegisters, Encoded, Frame, Isa, Label, McInst, Operand, PReg, RegSet,
    Repetition, Selector, Shape, Stream,
};

use inst::Address;
use lower::Rules;

/// The text of the rule files, from which fuzzers draw patterns.
#[doc(hidden)]
pub const RULES: &str = include_str!(concat!(env!("OUT_DIR"), "/lower.isle"));

bitflags::bitflags! {
    /// What a CPU has beyond Armv8.0 with NEON.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Features: u8 {
        /// Atomic operations in one instruction.
        const LSE = 1 << 0;
    }
}

impl Features {
    /// The features of a version of the architecture, such as `armv8.1-a`.
    pub fn of_level(name: &str) -> Option<Self> {
        match name.strip_prefix("armv")?.strip_suffix("-a")?.as_bytes() {
            b"8" => Some(Self::empty()),
            [b'9'] | [b'8' | b'9', b'.', b'1'..=b'9'] => Some(Self::LSE),
            _ => None,
        }
    }

    /// The features of the CPU that this runs on.
    #[cfg(target_arch = "aarch64")]
    pub fn of_host() -> Self {
        if std::arch::is_aarch64_feature_detected!("lse") { Self::LSE } else { Self::empty() }
    }
}

/// AArch64 with some features.
#[derive(Clone, Debug)]
pub struct Aarch64 {
    features: Features,
    format: ObjectFormat,
    convention: Convention,
    tail: Convention,
    preserve_all: Convention,
}

impl Aarch64 {
    /// The back end for a CPU with these features, on the system whose objects have this format.
    pub fn new(features: Features, format: ObjectFormat) -> Self {
        let convention = if format == ObjectFormat::MachO { regs::apple() } else { regs::standard() };
        let (tail, preserve_all) = (convention.for_tail_calls(), convention.preserving(regs::ALLOCATABLE));
        Self { features, format, convention, tail, preserve_all }
    }

    /// The features that it was made for.
    pub fn features(&self) -> Features {
        self.features
    }

    fn rules<'a, 'f>(&self, selector: &'a mut Selector<'f>) -> Rules<'a, 'f> {
        Rules { selector, features: self.features }
    }
}

impl Isa for Aarch64 {
    const ALLOCATABLE: RegSet = regs::ALLOCATABLE;
    const FRAME_POINTER: PReg = regs::FP;
    const PINNED: [PReg; 4] = regs::PINNED;
    const CAUGHT: [PReg; 2] = PReg::int(0).sequence();
    const DWARF: DwarfRegisters = regs::DWARF;
    const SETS_FLAGS_ON_REQUEST: bool = true;
    // Its processors gain little from it, so it is worth one instruction at most.
    const LOOP_ALIGNMENT: (u8, u8) = (16, 4);
    const CODE_LIMIT: usize = 1 << 27;
    // A load reaches 1 MiB. No record is longer than a load with a constant of sixteen bytes.
    const CONSTANT_REACH: usize = (1 << 20) / 20 - 2;
    const INLINE_CONV: CallConv = CallConv::C;

    #[inline]
    fn convention(&self, conv: CallConv) -> Option<&Convention> {
        match conv {
            CallConv::C => Some(&self.convention),
            CallConv::Tail => Some(&self.tail),
            CallConv::PreserveAll => Some(&self.preserve_all),
            CallConv::SystemV | CallConv::Windows => None,
        }
    }

    #[inline]
    fn supports(&self, inst: &Inst, operand: Type) -> bool {
        use Opcode::*;
        let is_word = |ty| matches!(ty, Type::I32 | Type::I64);
        let is_native = |ty| matches!(ty, Type::F32 | Type::F64);
        let (ty, promises) = (inst.ty, |flags| inst.flags().contains(flags));
        let can_access =
            |ty: Type| ty != Type::I1 && (!ty.is_float() || inst.imm::<Mem>().ordering() == Ordering::Plain);
        match inst.op {
            _ if ty == Type::F80 || operand == Type::F80 => false,
            Load => can_access(ty),
            Store => can_access(operand),
            Add | Sub | Mul => ty != Type::I1,
            Icmp => operand != Type::I1,
            Shl | Lshr | Ashr => is_word(ty) || ty != Type::I1 && promises(Flags::INRANGE),
            Udiv | Sdiv | Urem | Srem => is_word(ty) && promises(Flags::NOTRAP),
            Umulh | Smulh => ty == Type::I64,
            Rotl | Rotr | Clz | Ctz | Popcnt | Bitrev | Abs | Smin | Smax | Umin | Umax => is_word(ty),
            Bswap => is_word(ty) || ty == Type::I16,
            SaddOverflows | SsubOverflows => is_word(operand),
            Sitofp | Uitofp => is_native(ty) && is_word(operand),
            Fptosi | Fptoui => is_native(operand) && is_word(ty) && promises(Flags::INRANGE),
            FptosiSat | FptouiSat => is_native(operand) && is_word(ty),
            Fcmp => {
                is_native(operand)
                    && !matches!(
                        inst.imm(),
                        FloatCond::False | FloatCond::True | FloatCond::One | FloatCond::Ueq
                    )
            }
            Fadd | Fsub | Fmul | Fdiv | Fma | Fneg | Fabs | Sqrt | Floor | Ceil | Ftrunc | Nearest | Fmin
            | Fmax => is_native(ty),
            // The hardware's own would turn a signalling NaN into a NaN, and not into the other operand.
            Fminnum | Fmaxnum => is_native(ty) && promises(Flags::NNAN),
            Fpext | Fptrunc => ty != Type::F128 && operand != Type::F128,
            Bitcast => ty != operand,
            AtomicXchg | AtomicAdd | AtomicSub | AtomicAnd | AtomicOr | AtomicXor => !ty.is_float(),
            AtomicSmin | AtomicSmax | AtomicUmin | AtomicUmax => self.features.contains(Features::LSE),
            And | Or | Xor | Zext | Sext | Trunc | Ptrtoint | Inttoptr | Ptradd | Select | Freeze
            | Opaque => true,
            Cmpxchg | Fence | Prefetch | Barrier | TrapIf | StackSave | StackRestore | FrameAddress
            | ReturnAddress => true,
            op => matches!(op.effect(), Effect::Constant | Effect::Pinned | Effect::Hint | Effect::Ends),
        }
    }

    fn supports_vector(&self, inst: &Inst, operand: Type) -> bool {
        use Opcode::*;
        let (size, from, promises) =
            (inst.ty.lane().bytes(), operand.lane().bytes(), |flags| inst.flags().contains(flags));
        match inst.op {
            Add | Sub | Mul | And | Or | Xor | Abs | Popcnt | UaddSat | SaddSat | UsubSat | SsubSat => true,
            Fadd | Fsub | Fmul | Fdiv | Fma | Fneg | Fabs | Sqrt | Floor | Ceil | Ftrunc | Nearest => true,
            Fmin | Fmax | Fpext | Fptrunc | Pack | SumDistances | LoadFields => true,
            Fminnum | Fmaxnum => promises(Flags::NNAN),
            Smin | Smax | Umin | Umax | Clz | Average => size <= 4,
            Bitrev | Permute => size == 1,
            Shl | Lshr | Ashr => promises(Flags::INRANGE),
            IcmpLanes => inst.imm::<IntCond>() != IntCond::Ne,
            FcmpLanes => matches!(
                inst.imm(),
                FloatCond::Oeq | FloatCond::Ogt | FloatCond::Oge | FloatCond::Olt | FloatCond::Ole
            ),
            Sitofp | Uitofp | FptosiSat | FptouiSat => size == from,
            Fptosi | Fptoui => size == from && promises(Flags::INRANGE),
            Reduce => {
                from <= 4
                    && (inst.imm::<Reduction>() == Reduction::Add
                        || (Reduction::Smin..=Reduction::Umax).contains(&inst.imm()))
            }
            _ => false,
        }
    }

    fn variant(&self) -> u32 {
        u32::from_be_bytes([b'a', 6, 4, self.features.bits()])
    }

    fn select(&self, selector: &mut Selector<'_>, value: Value) -> Option<Operand> {
        if selector.function.ty(value).is_vector() {
            return lower::constructor_lower_vector(&mut self.rules(selector), value);
        }
        lower::constructor_lower(&mut self.rules(selector), value)
    }

    fn load_from_area(&self, selector: &mut Selector<'_>, ty: Type, area: Area, offset: u32) -> Operand {
        lower::constructor_load_from(
            &mut self.rules(selector),
            ty,
            Address::at(area, offset as i32),
            Mem::PLAIN,
        )
    }

    fn store_to_area(&self, selector: &mut Selector<'_>, value: Value, area: Area, offset: u32) {
        lower::constructor_store_to(
            &mut self.rules(selector),
            value,
            Address::at(area, offset as i32),
            Mem::PLAIN,
        );
    }

    #[inline]
    fn shape(op: u16) -> &'static Shape {
        &table::row(op).shape
    }

    fn row_name(op: u16) -> String {
        table::Op::of(op).map(|op| format!("{op:?}")).unwrap_or_default()
    }

    #[inline]
    fn needs_tie(inst: &McInst) -> bool {
        let is_empty = |slot: u8| inst.slots[usize::from(slot)] == Operand::NONE;
        inst.op != table::Op::View.code() && !table::row(inst.op).shape.tied.is_some_and(is_empty)
    }

    #[inline]
    fn significant_bits(inst: &McInst, of: impl Fn(Operand) -> u8) -> u8 {
        combine::significant_bits(inst, of)
    }

    #[inline]
    fn repetition(inst: &McInst) -> Option<Repetition> {
        combine::repetition(inst)
    }

    #[inline]
    fn merge(producer: &McInst, user: &McInst) -> Option<McInst> {
        combine::merge(producer, user)
    }

    #[inline]
    fn reuse_flags(setter: &mut McInst, compare: &McInst, following: &mut [McInst]) -> bool {
        combine::reuse_flags(setter, compare, following)
    }

    fn anchors(frame: &Frame) -> Anchors {
        frame::anchors(frame)
    }

    fn prologue(&self, frame: &Frame, out: &mut Stream) {
        frame::set_up(frame, self.format == ObjectFormat::MachO, out);
    }

    fn epilogue(&self, frame: &Frame, out: &mut Stream) {
        frame::take_down(frame, self.format == ObjectFormat::MachO, out);
    }

    #[inline]
    fn finish(&self, inst: McInst, frame: &Frame, _flags_live: impl FnOnce() -> bool, out: &mut Stream) {
        self.finish_record(inst, frame, out);
    }

    fn branch(&self, inst: McInst, taken: Label, otherwise: Label, next: Option<Label>, out: &mut Stream) {
        finish::branch(inst, taken, otherwise, next, out);
    }

    fn jump(target: Label) -> McInst {
        finish::jump(target)
    }

    fn trap() -> McInst {
        inst::make(table::Op::Udf, 8, [])
    }

    #[inline]
    fn branch_forms(inst: &McInst) -> Option<BranchForms> {
        encode::branch_forms(inst)
    }

    fn encode_branch(inst: &McInst, long: bool, distance: i32, out: &mut Vec<u8>) {
        encode::encode_branch(inst, long, distance, out);
    }

    fn encode(inst: &McInst, out: &mut Encoded) {
        encode::encode(inst, out);
    }

    fn print(&self, inst: &McInst, long: bool, names: Namer<'_>, out: &mut String) {
        print::Printer { format: self.format, names, out }.print(inst, long);
    }

    fn pad(bytes: usize, out: &mut Vec<u8>) {
        encode::pad(bytes, out);
    }
}
