//! What an instruction set supplies to the shared stages.

use windlass_ir::{CallConv, Inst, Type, Value, limits};

use crate::abi::Convention;
use crate::syntax::Namer;
use crate::{
    Anchors, Area, DwarfRegisters, Encoded, Frame, Label, McInst, Operand, PReg, RegSet, Repetition,
    Selector, Shape, Stream,
};

/// The two encodings of a branch to a label.
#[derive(Clone, Copy, Debug)]
pub struct BranchForms {
    /// Where the branch goes.
    pub target: Label,
    /// The size of the short form.
    pub short: u8,
    /// The size of the long form.
    pub long: u8,
    /// The least and the greatest distance from the start of the short form to its target.
    pub reach: (i32, i32),
}

/// An instruction set at some CPU level.
pub trait Isa {
    /// The registers that the allocator may use.
    const ALLOCATABLE: RegSet;
    /// The one of them that it loses when the function keeps a frame pointer.
    const FRAME_POINTER: PReg;
    /// Those that it loses as they are pinned. Every convention preserves them.
    const PINNED: [PReg; limits::PINNED_REGISTERS as usize];
    /// Where the unwinder puts the exception, and the number of the clause that takes it.
    const CAUGHT: [PReg; 2];
    /// How unwinders and debuggers know the registers.
    const DWARF: DwarfRegisters;
    /// The preserved registers that routines which are done in line use.
    const BORROWED: RegSet = RegSet::EMPTY;

    /// Whether arithmetic has forms that set the flags and forms that don't.
    const SETS_FLAGS_ON_REQUEST: bool = false;
    /// What the top of a hot loop is aligned to, and with how many bytes of padding at most.
    const LOOP_ALIGNMENT: (u8, u8);

    /// The greatest size of a function's code, within which every long form reaches.
    const CODE_LIMIT: usize;
    /// A load reaches a constant that has at most this many records, with their constants, before it.
    const CONSTANT_REACH: usize = usize::MAX;
    /// The convention by which routines that the ISA does in line get their operands.
    const INLINE_CONV: CallConv;

    /// Whether library routines take and give an `f16` as the integer of its bits.
    fn routines_pass_half_bits(&self) -> bool {
        false
    }

    /// The data of a calling convention, if the target has it. Every target has [`CallConv::C`].
    fn convention(&self, conv: CallConv) -> Option<&Convention>;

    /// Whether the rules can select `inst`, whose types are legal. `operand` is the type of its first operand.
    fn supports(&self, inst: &Inst, operand: Type) -> bool;

    /// The size of the widest vector register that has integer arithmetic: 16 or 32.
    fn vector_bytes(&self) -> u32 {
        16
    }

    /// As [`supports`](Self::supports), where the vectors are whole registers. Every ISA has the instructions that only move
    /// lanes, `blend`, extension to twice the width and a `pack` that wraps, so it isn't asked about those.
    ///
    /// If a conversion's two registers differ in their number of lanes, it uses or fills the first lanes.
    fn supports_vector(&self, inst: &Inst, operand: Type) -> bool;

    /// A number that two back ends share only if their rules make the same tiles.
    fn variant(&self) -> u32;

    /// Emits the tile for `value` and gives the register with its result, which is
    /// [`Operand::NONE`] if it has none. A constant's tile is one record that leaves the flags alone.
    /// A branch's tile ends with the record that [`branch`](Self::branch) later gets.
    fn select(&self, selector: &mut Selector<'_>, value: Value) -> Option<Operand>;

    /// Emits a load of `ty` from the stack, and gives the register.
    fn load_from_area(&self, selector: &mut Selector<'_>, ty: Type, area: Area, offset: u32) -> Operand;

    /// Emits a store of `value` to the stack.
    fn store_to_area(&self, selector: &mut Selector<'_>, value: Value, area: Area, offset: u32);

    /// How an opcode, one of the ISA's own or a shared one, uses its slots.
    fn shape(op: u16) -> &'static Shape;

    /// How many cycles a record takes to give its result, on a typical processor.
    fn latency(inst: &McInst) -> u8 {
        Self::shape(inst.op).latency
    }

    /// The name of the table's row for one of the ISA's own opcodes.
    fn row_name(op: u16) -> String;

    /// Whether this record must keep its shape's tie, and doesn't merely prefer to.
    fn needs_tie(_inst: &McInst) -> bool {
        true
    }

    /// Whether slots 1 and 2 of this record can be exchanged.
    fn can_commute(_inst: &McInst) -> bool {
        true
    }

    /// The record that reads from a place on the stack what this one reads from the register in a slot.
    fn fold_reload(_inst: &McInst, _slot: usize, _place: Operand) -> Option<McInst> {
        None
    }

    /// How many low bits of the whole register can be set in a record's result, given the same of its operands.
    fn significant_bits(inst: &McInst, of: impl Fn(Operand) -> u8) -> u8;

    /// How a record repeats its operand, if it does no more than that.
    fn repetition(inst: &McInst) -> Option<Repetition>;

    /// One record that does what `user` does with the result of `producer`, which nothing else reads.
    fn merge(producer: &McInst, user: &McInst) -> Option<McInst>;

    /// Whether `compare` can go, since `setter` tells its readers as much. If so, it may change the setter, and the
    /// conditions of the readers among the records that follow. Registers are virtual. The setter is the last record that
    /// wrote the flags, or with [`SETS_FLAGS_ON_REQUEST`](Self::SETS_FLAGS_ON_REQUEST) a later one that could.
    fn reuse_flags(setter: &mut McInst, compare: &McInst, following: &mut [McInst]) -> bool;

    /// How code finds a frame of this shape, once the prologue has run.
    fn anchors(frame: &Frame) -> Anchors;

    /// Whether the system's unwinder needs a function to start with its prologue.
    fn starts_with_prologue(&self) -> bool {
        false
    }

    /// Appends the records that set up the frame, [noting](Stream::note) what each does to it. Unless the frame is large or has a frame pointer,
    /// they change no allocatable register.
    fn prologue(&self, frame: &Frame, out: &mut Stream);

    /// Appends the records that take it down again.
    fn epilogue(&self, frame: &Frame, out: &mut Stream);

    /// Appends the encodable records for one allocated record. `flags_live` says whether
    /// something later reads the flags as they are now.
    fn finish(&self, inst: McInst, frame: &Frame, flags_live: impl FnOnce() -> bool, out: &mut Stream);

    /// Appends what must precede a call or a return that leaves nothing in registers wider than 16 bytes, in a function that uses those.
    fn leave_wide_registers(&self, _out: &mut Stream) {}

    /// Appends what must follow a call that catches.
    fn after_catching_call(&self, _out: &mut Stream) {}

    /// Appends the branches that go to `taken` if the condition of `inst` holds and to `otherwise`
    /// if not, given that `next` follows them.
    fn branch(&self, inst: McInst, taken: Label, otherwise: Label, next: Option<Label>, out: &mut Stream);

    /// A jump to a label.
    fn jump(target: Label) -> McInst;

    /// A record that traps.
    fn trap() -> McInst;

    /// The forms of a branch or other reference to a label that may be out of reach; nothing for any other record.
    fn branch_forms(inst: &McInst) -> Option<BranchForms>;

    /// Encodes a branch whose target is `distance` bytes from its start.
    fn encode_branch(inst: &McInst, long: bool, distance: i32, out: &mut Vec<u8>);

    /// Encodes any other record.
    fn encode(inst: &McInst, out: &mut Encoded);

    /// Appends a record in assembly, as lines that each start with a tab. `long` asks for a branch's long form.
    fn print(&self, inst: &McInst, long: bool, names: Namer<'_>, out: &mut String);

    /// Appends `bytes` bytes that do nothing when run.
    fn pad(bytes: usize, out: &mut Vec<u8>);
}
