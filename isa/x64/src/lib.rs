//! The x86-64 back end of Windlass: an instruction table, selection rules, frames and an encoder.

mod combine;
mod encode;
mod finish;
mod flags;
mod frame;
mod inst;
mod lower;
mod print;
mod regs;
#[cfg(feature = "samples")]
mod samples;
mod table;
mod vectors;

use windlass_ir::{CallConv, Effect, Flags, FloatCond, Inst, Mem, Opcode, Ordering, Type, Value};
use windlass_machine::abi::Convention;
use windlass_machine::syntax::{Namer, ObjectFormat};
use windlass_machine::{
    Anchors, Area, BranchForms, DwarfRegisters, Encoded, Frame, Isa, Label, McInst, Operand, PReg, RegSet,
    Repetition, Selector, Shape, Stream,
};

use inst::{Fields, Rm};
use lower::Rules;
use table::Op;

/// The text of the rule files, from which fuzzers draw patterns.
#[doc(hidden)]
pub const RULES: &str = include_str!(concat!(env!("OUT_DIR"), "/lower.isle"));

bitflags::bitflags! {
    /// What a CPU has beyond `x86-64-v2`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Features: u8 {
        /// Three-operand float instructions, and 256-bit registers.
        const AVX = 1 << 0;
        /// Fused multiply-add.
        const FMA = 1 << 1;
        /// `andn` and `tzcnt`.
        const BMI1 = 1 << 2;
        /// Shifts by any register.
        const BMI2 = 1 << 3;
        /// `lzcnt`.
        const LZCNT = 1 << 4;
        /// Conversions between `f16` and `f32`.
        const F16C = 1 << 5;
        /// Integer arithmetic on 256-bit registers.
        const AVX2 = 1 << 6;
    }
}

impl Features {
    /// The features of a CPU level, by the name that the psABI gives it.
    pub fn of_level(name: &str) -> Option<Self> {
        match name {
            "x86-64-v2" => Some(Self::empty()),
            "x86-64-v3" | "x86-64-v4" => Some(Self::all()),
            _ => None,
        }
    }

    /// The features of the CPU that this runs on.
    #[cfg(target_arch = "x86_64")]
    pub fn of_host() -> Self {
        let mut features = Self::empty();
        features.set(Self::AVX, is_x86_feature_detected!("avx"));
        features.set(Self::AVX2, is_x86_feature_detected!("avx2"));
        features.set(Self::FMA, is_x86_feature_detected!("fma"));
        features.set(Self::BMI1, is_x86_feature_detected!("bmi1"));
        features.set(Self::BMI2, is_x86_feature_detected!("bmi2"));
        features.set(Self::LZCNT, is_x86_feature_detected!("lzcnt"));
        features.set(Self::F16C, is_x86_feature_detected!("f16c"));
        features
    }
}

/// x86-64 with some features.
#[derive(Clone, Debug)]
pub struct X64 {
    features: Features,
    format: ObjectFormat,
    system_v: Convention,
    windows: Convention,
    tail: Convention,
    preserve_all: Convention,
}

impl X64 {
    /// The back end for a CPU with these features, on the system whose objects have this format.
    pub fn new(features: Features, format: ObjectFormat) -> Self {
        let system_v = regs::system_v(if features.contains(Features::AVX) { 32 } else { 16 });
        let (windows, is_windows) = (regs::windows(), format == ObjectFormat::Coff);
        let c = if is_windows { &windows } else { &system_v };
        let (tail, preserve_all) = (c.for_tail_calls(), c.preserving(regs::preservable(is_windows)));
        Self { features, format, system_v, windows, tail, preserve_all }
    }

    /// The features that it was made for.
    pub fn features(&self) -> Features {
        self.features
    }

    fn has_avx(&self) -> bool {
        self.features.contains(Features::AVX)
    }

    /// As [`Isa::supports`], where the result or the first operand is `f16`, `f80` or `f128`.
    fn supports_format(&self, inst: &Inst, operand: Type) -> bool {
        use Opcode::*;
        match (inst.op, inst.ty, operand) {
            (Load | Store, ..) => inst.imm::<Mem>().ordering() == Ordering::Plain,
            (Select | Freeze | Opaque | Result, ..) => true,
            (Bitcast, ty, _) => ty.bits() == 16 && ty != operand,
            (Fpext, Type::F32, _) | (Fptrunc, Type::F16, Type::F32) => self.features.contains(Features::F16C),
            (Fadd | Fsub | Fmul | Fdiv | Sqrt, Type::F80, _) | (Sitofp, Type::F80, Type::I64) => true,
            (Fpext, Type::F80, Type::F32 | Type::F64) | (Fptrunc, Type::F32 | Type::F64, Type::F80) => true,
            (Fptosi, Type::I64, Type::F80) => inst.flags().contains(Flags::INRANGE),
            (Fcmp, _, Type::F80) => !matches!(inst.imm(), FloatCond::False | FloatCond::True),
            (op, ..) => matches!(op.effect(), Effect::Constant | Effect::Pinned),
        }
    }

    fn rules<'a, 'f>(&self, selector: &'a mut Selector<'f>) -> Rules<'a, 'f> {
        Rules { selector, features: self.features }
    }
}

impl Isa for X64 {
    const ALLOCATABLE: RegSet = regs::ALLOCATABLE;
    const FRAME_POINTER: PReg = regs::RBP;
    const PINNED: [PReg; 4] = regs::PINNED;
    const CAUGHT: [PReg; 2] = [regs::RAX, regs::RDX];
    const DWARF: DwarfRegisters = regs::DWARF;
    const BORROWED: RegSet = RegSet::only(regs::RBX);
    const LOOP_ALIGNMENT: (u8, u8) = (16, 10);
    const CODE_LIMIT: usize = 1 << 30;
    const INLINE_CONV: CallConv = CallConv::SystemV;

    fn routines_pass_half_bits(&self) -> bool {
        self.format == ObjectFormat::MachO
    }

    #[inline]
    fn convention(&self, conv: CallConv) -> Option<&Convention> {
        Some(match conv {
            CallConv::C if self.format == ObjectFormat::Coff => &self.windows,
            CallConv::C | CallConv::SystemV => &self.system_v,
            CallConv::Windows => &self.windows,
            CallConv::Tail => &self.tail,
            CallConv::PreserveAll => &self.preserve_all,
        })
    }

    #[inline]
    fn supports(&self, inst: &Inst, operand: Type) -> bool {
        use Opcode::*;
        let is_word = |ty| matches!(ty, Type::I32 | Type::I64);
        let (ty, promises) = (inst.ty, |flags| inst.flags().contains(flags));
        let has = |features| self.features.contains(features);
        if [ty, operand].iter().any(|ty| matches!(*ty, Type::F16 | Type::F80 | Type::F128)) {
            return self.supports_format(inst, operand);
        }
        match inst.op {
            Store if operand.is_float() => inst.imm::<Mem>().ordering() != Ordering::SeqCst,
            Add | Sub | Mul | Rotl | Rotr | Load => ty != Type::I1,
            Icmp | Store => operand != Type::I1,
            Shl | Lshr | Ashr => is_word(ty) || ty != Type::I1 && promises(Flags::INRANGE),
            Udiv | Sdiv | Urem | Srem => is_word(ty) && promises(Flags::NOTRAP),
            Umulh | Smulh => ty == Type::I64,
            Clz => is_word(ty) && (has(Features::LZCNT) || promises(Flags::INRANGE)),
            Ctz => is_word(ty) && (has(Features::BMI1) || promises(Flags::INRANGE)),
            Popcnt | Abs | Smin | Smax | Umin | Umax => is_word(ty),
            Bswap => is_word(ty) || ty == Type::I16,
            SaddOverflows | SsubOverflows | SmulOverflows | Sitofp => is_word(operand),
            Fptosi => is_word(ty) && promises(Flags::INRANGE),
            Fcmp => !matches!(inst.imm(), FloatCond::False | FloatCond::True),
            Fma => has(Features::FMA),
            Bitcast => ty != operand,
            AtomicXchg | AtomicAdd | AtomicSub => !ty.is_float(),
            And | Or | Xor | Zext | Sext | Trunc | Ptrtoint | Inttoptr | Ptradd | Select | Freeze
            | Opaque => true,
            Fadd | Fsub | Fmul | Fdiv | Fneg | Fabs | Copysign | Sqrt | Floor | Ceil | Ftrunc | Nearest => {
                true
            }
            Fpext | Fptrunc | Cmpxchg | Fence | Prefetch | Barrier | TrapIf => true,
            StackSave | StackRestore | FrameAddress | ReturnAddress => true,
            op => matches!(op.effect(), Effect::Constant | Effect::Pinned | Effect::Hint | Effect::Ends),
        }
    }

    fn vector_bytes(&self) -> u32 {
        if self.features.contains(Features::AVX2) { 32 } else { 16 }
    }

    fn supports_vector(&self, inst: &Inst, operand: Type) -> bool {
        vectors::supports(self.features, inst, operand)
    }

    fn variant(&self) -> u32 {
        u32::from_be_bytes([b'x', 6, 4, self.features.bits()])
    }

    fn select(&self, selector: &mut Selector<'_>, value: Value) -> Option<Operand> {
        if selector.function.ty(value).is_vector() {
            return lower::constructor_lower_vector(&mut self.rules(selector), value);
        }
        lower::constructor_lower(&mut self.rules(selector), value)
    }

    fn load_from_area(&self, selector: &mut Selector<'_>, ty: Type, area: Area, offset: u32) -> Operand {
        if area == Area::X87 {
            return lower::constructor_pop_extended(&mut self.rules(selector));
        }
        lower::constructor_load_from(&mut self.rules(selector), ty, Rm::at(area, offset as i32))
    }

    fn store_to_area(&self, selector: &mut Selector<'_>, value: Value, area: Area, offset: u32) {
        match area {
            Area::X87 => lower::constructor_push_float(&mut self.rules(selector), value),
            _ => lower::constructor_store_to(&mut self.rules(selector), value, Rm::at(area, offset as i32)),
        };
    }

    #[inline]
    fn shape(op: u16) -> &'static Shape {
        &table::row(op).shape
    }

    #[inline]
    fn latency(inst: &McInst) -> u8 {
        let loads =
            inst.is_memory() && inst.op != Op::Lea.code() && inst.op >= windlass_machine::pseudo::COUNT;
        Self::shape(inst.op).latency + if loads { table::LOAD_LATENCY } else { 0 }
    }

    fn row_name(op: u16) -> String {
        table::Op::of(op).map(|op| format!("{op:?}")).unwrap_or_default()
    }

    #[inline]
    fn needs_tie(inst: &McInst) -> bool {
        let can_be_lea = (inst.op == Op::Sum.code() || inst.op == Op::SumImm.code()) && !inst.is_memory();
        !can_be_lea && !inst.is_vex() && inst.op != Op::View.code()
    }

    #[inline]
    fn can_commute(inst: &McInst) -> bool {
        !inst.is_memory()
    }

    #[inline]
    fn fold_reload(inst: &McInst, slot: usize, place: Operand) -> Option<McInst> {
        let row = table::row(inst.op);
        // Without a VEX prefix, a vector in memory must be aligned, and a spill slot may not be.
        let may_be_unaligned =
            row.sizing != table::Sizing::Packed || inst.is_vex() || row.vex == table::Vex::Always;
        (slot == 2 && !inst.is_memory() && row.folds && may_be_unaligned)
            .then(|| inst.with_rm(Rm::at(place, 0)))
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

    fn reuse_flags(setter: &mut McInst, compare: &McInst, following: &mut [McInst]) -> bool {
        flags::reuse(setter, compare, following)
    }

    fn anchors(frame: &Frame) -> Anchors {
        frame::anchors(frame)
    }

    fn starts_with_prologue(&self) -> bool {
        self.format == ObjectFormat::Coff
    }

    fn prologue(&self, frame: &Frame, out: &mut Stream) {
        self.set_up(frame, out);
    }

    fn epilogue(&self, frame: &Frame, out: &mut Stream) {
        self.take_down(frame, out);
    }

    #[inline(always)]
    fn finish(&self, inst: McInst, frame: &Frame, flags_live: impl FnOnce() -> bool, out: &mut Stream) {
        self.finish_record(inst, frame, flags_live, out);
    }

    /// Code without VEX prefixes is slow until the upper halves are cleared.
    fn leave_wide_registers(&self, out: &mut Stream) {
        out.push(inst::bare(Op::Vzeroupper, Operand::NONE));
    }

    /// Windows doesn't ask a function about an exception if its call returns straight into an epilogue.
    fn after_catching_call(&self, out: &mut Stream) {
        if self.format == ObjectFormat::Coff {
            out.push(inst::bare(Op::Nop, Operand::NONE));
        }
    }

    fn branch(&self, inst: McInst, taken: Label, otherwise: Label, next: Option<Label>, out: &mut Stream) {
        finish::branch(inst.aux, taken, otherwise, next, out);
    }

    fn jump(target: Label) -> McInst {
        inst::bare(Op::Jump, target)
    }

    fn trap() -> McInst {
        inst::bare(Op::Ud2, Operand::NONE)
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

    fn print(&self, inst: &McInst, _long: bool, names: Namer<'_>, out: &mut String) {
        print::print(inst, self.format, names, out);
    }

    fn pad(bytes: usize, out: &mut Vec<u8>) {
        encode::pad(bytes, out);
    }
}
