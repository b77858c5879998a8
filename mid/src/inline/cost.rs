//! Whether a call is worth inlining, and how much a caller may grow. Sizes are in machine instructions, roughly.

use windlass_ir::{Effect, Function, FunctionAttrs, Module, Opcode, SigId, Symbol, Temperature, Value};

use super::Callee;

/// What a call costs besides its arguments, with the callee's prologue and the registers that it overwrites.
const CALL: u32 = 5;
/// How much one call may add: usually, and how much more if the callee has a hint. In a loop, it may add twice that.
const ALLOWANCE: u32 = 45;
const HINT: u32 = 25;
/// What is likely to fold away for an argument that is a constant or the address of a slot.
const KNOWN_ARGUMENT: u32 = 10;
/// A call is cold or hot if it is made less or more often than this, for each call of its function.
const COLD: f32 = 1.0 / 200.0;
const HOT: f32 = 2.0;
/// How many times the usual allowance a call has if a profile says that it is hot.
const MEASURED_HOT: u32 = 10;
/// A callee runs long if its busiest block runs so many times in each call.
const LONG: u64 = 16;
/// A callee with one use adds nothing to the module. Each level that it rises is optimised again, though.
const ONE_USE_SIZE: u32 = 3000;
const ONE_USE_DEPTH: u32 = 8;

/// A function may grow by so much and by so many times its size, not counting callees with one use.
const GROWTH: (u32, u32) = (500, 2);
/// The same for a function that a profile says is hot.
const HOT_GROWTH: (u32, u32) = (2000, 3);
/// Nothing that is optional takes a function past this size, and nothing at all past the second.
const GREATEST: (u32, u32) = (20_000, 500_000);
/// The bytes that a frame may grow by: usually, and in a function that can call itself.
const FRAME_GROWTH: (u32, u32) = (16 << 10, 256);

/// What is known of an optimised function.
#[derive(Clone, Copy)]
pub(crate) struct Measures {
    pub(super) size: u32,
    frame: u32,
    /// How many levels of inlining it has in it.
    pub(crate) depth: u32,
    /// Whether it would notice being in another function's frame.
    pub(crate) needs_own_frame: bool,
    /// Whether it reads a `va_list`, whose layout is that of its own convention.
    pub(crate) reads_lists: bool,
    /// Whether an edge goes to an earlier block, as one of every cycle does.
    pub(crate) may_loop: bool,
    /// The routine that its `catch`es name.
    pub(crate) personality: Option<Symbol>,
}

impl Measures {
    pub(crate) fn of(module: &Module, function: &Function, depth: u32) -> Self {
        let frame =
            function.slots.iter().fold(0u32, |sum, slot| sum.saturating_add(slot.size.max(slot.align)));
        let may_loop =
            function.blocks().any(|block| function.edges(block).iter().any(|edge| edge.target <= block));
        let mut measures = Self {
            size: 0,
            frame,
            depth,
            may_loop,
            needs_own_frame: false,
            reads_lists: false,
            personality: None,
        };
        for &value in function.blocks().flat_map(|block| function.insts(block)) {
            use Opcode::*;
            let (inst, operands) = (&function[value], function.operands(value));
            measures.size += match inst.op {
                Jump | Ret | Unreachable | Trunc | Ptrtoint | Inttoptr | Freeze | Result => 0,
                Ptradd => u32::from(function.const_bits(operands[1]).is_none()),
                Call | TryCall | Memcpy | Memmove | Memset => CALL + operands.len() as u32 - 1,
                Switch => operands.len() as u32,
                op => u32::from(op.effect() != Effect::Hint) * inst.ty.bytes().div_ceil(16).max(1),
            };
            measures.reads_lists |= matches!(inst.op, VaArg | VaCopy | VaArgAggregate);
            if inst.op == Catch {
                measures.personality = function.as_symbol(operands[0]);
            }
            measures.needs_own_frame |= match inst.op {
                TailCall => true,
                Call => module.call_attrs(function, value).contains(FunctionAttrs::RETURNS_TWICE),
                op => {
                    matches!(op, Alloca | StackSave | StackRestore | FrameAddress | ReturnAddress | VaStart)
                }
            };
        }
        // What costs nothing at run time still costs something to compile.
        Self { size: measures.size.max(function.inst_count() as u32 / 3), ..measures }
    }
}

/// Whether a profile says that some of a function is hot.
pub(crate) fn is_hot(function: &Function) -> bool {
    function.heat.is_some_and(|heat| heat.temperature() == Temperature::Hot)
}

/// Whether a call's cost is lost beside that of a loop, which is then better off with the registers to itself.
fn runs_long(callee: &Function) -> bool {
    callee.heat.is_some_and(|heat| heat.peak / heat.calls.max(1) >= LONG)
}

/// What inlining a call adds to its function.
fn growth(function: &Function, call: Value, callee: &Callee<'_>) -> u32 {
    callee.measures.size.saturating_sub(CALL + function.operands(call).len() as u32 - 1)
}

/// What a call adds for each time that it is saved, or why it isn't worth inlining.
pub(super) fn price(
    module: &Module,
    function: &Function,
    call: Value,
    callee: &Callee<'_>,
    frequency: f32,
    allowance: Option<u32>,
) -> Result<f32, &'static str> {
    let (attrs, growth) = (module.call_attrs(function, call), growth(function, call, callee));
    let is_known = |arg: &&Value| function[**arg].is_constant();
    let known = function.operands(call)[1..].iter().filter(is_known).count() as u32;
    let hinted = if attrs.contains(FunctionAttrs::INLINEHINT) { HINT } else { 0 };
    let usual = allowance.unwrap_or(ALLOWANCE).min(GREATEST.0) + hinted;
    let measured = function.heat.map(|heat| heat.at(frequency));
    let is_cold = measured.map_or(frequency < COLD, |measured| measured == Temperature::Cold);
    let allowance = match measured {
        _ if attrs.contains(FunctionAttrs::NOINLINE) => return Err("the call is `noinline`"),
        _ if attrs.contains(FunctionAttrs::ALWAYSINLINE) => return Ok(0.0),
        // The hint that this path is cold would go with the call.
        _ if attrs.intersects(FunctionAttrs::COLD | FunctionAttrs::NORETURN) => return Err("it is cold"),
        _ if is_cold => 0,
        Some(Temperature::Hot) if runs_long(callee.body) => usual + known * KNOWN_ARGUMENT,
        _ if callee.has_one_use && callee.measures.depth < ONE_USE_DEPTH => ONE_USE_SIZE,
        Some(Temperature::Hot) => MEASURED_HOT * usual + known * KNOWN_ARGUMENT,
        None if frequency >= HOT => 2 * usual + known * KNOWN_ARGUMENT,
        _ => usual + known * KNOWN_ARGUMENT,
    };
    let excuse = if is_cold { "the call is on a cold path" } else { "it is too large" };
    (growth <= allowance).then_some(growth as f32 / frequency).ok_or(excuse)
}

/// What one caller has left.
pub(super) struct Budget {
    size: u32,
    growth: u32,
    frame: u32,
    /// The one personality routine that it can have, once that is settled.
    pub(super) personality: Option<Symbol>,
}

impl Budget {
    pub(super) fn new(module: &Module, function: &Function, is_recursive: bool) -> Self {
        let Measures { size, personality, .. } = Measures::of(module, function, 0);
        let frame = if is_recursive { FRAME_GROWTH.1 } else { FRAME_GROWTH.0 };
        let (least, times) = if is_hot(function) { HOT_GROWTH } else { GROWTH };
        Self { size, growth: least + times * size, frame, personality }
    }

    /// Pays for a call, if there is enough left.
    pub(super) fn spend(
        &mut self,
        module: &Module,
        function: &Function,
        call: Value,
        callee: &Callee<'_>,
    ) -> bool {
        let (growth, signature) = (growth(function, call, callee), &module[function[call].imm::<SigId>()]);
        let copies = signature.params.iter().filter_map(|param| signature.copied(param.passing));
        let frame = copies.fold(callee.measures.frame, |sum, (size, _)| sum.saturating_add(size));
        let is_forced = module.call_attrs(function, call).contains(FunctionAttrs::ALWAYSINLINE);
        let charged = if callee.has_one_use || is_forced { 0 } else { growth };
        let greatest = if is_forced { GREATEST.1 } else { GREATEST.0 };
        let fits =
            charged <= self.growth && frame <= self.frame && (growth == 0 || self.size + growth <= greatest);
        if fits {
            (self.size, self.growth, self.frame) =
                (self.size + growth, self.growth - charged, self.frame - frame);
            self.personality = self.personality.or(callee.measures.personality);
        }
        fits
    }
}
