//! Function bodies, read straight into the builder.
//!
//! The text may list a block before the one that defines its operands. So labels are found first, and
//! a block is read only once an edge to it has been, by when all its dominators have been read too.
//! Among the blocks that are ready, the earliest in the text goes next. Blocks that no edge reaches,
//! where LLVM doesn't even require definitions to come before uses, are never read.

mod arithmetic;
mod asm;
mod call;
mod control;
mod debug;
mod exceptions;
mod memory;
mod operand;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use windlass_ir::{
    Block, Flags, FunctionAttrs, FunctionBuilder, Mem, Module, Opcode, Passing, Result, Signature, Span,
    Symbol, Value,
};

pub use self::arithmetic::{emit, resize};
pub use self::call::Argument;
pub use self::control::Expectation;
pub use self::memory::offset_address;
use crate::Unit;
use crate::lexer::{Kind, Lexer};
use crate::metadata::Attachments;
use crate::names::{Name, Names};
use crate::symbols::Function;
use crate::types::Ty;

/// The values that one LLVM value becomes: one for a scalar or a vector, and any number for an aggregate.
pub type Leaves = SmallVec<Value, 4>;

/// An LLVM value.
pub struct Typed {
    pub ty: Ty,
    pub leaves: Leaves,
}

impl Typed {
    fn void() -> Self {
        Self { ty: Ty::Void, leaves: Leaves::new() }
    }
}

#[derive(Clone, Copy)]
struct Local {
    ty: Ty,
    leaves: Span,
}

/// The tables of one function, whose memory is kept for the next.
#[derive(Default)]
pub struct Scratch<'a> {
    locals: Names<'a, Local>,
    leaves: Vec<Value>,
    blocks: control::Blocks<'a>,
    call_signature: Option<Signature>,
}

/// The reader of one function's body.
pub struct Body<'r, 'a> {
    pub lex: Lexer<'a>,
    pub b: FunctionBuilder<'r>,
    pub unit: &'r mut Unit<'a>,
    symbol: Symbol,
    tables: &'r mut Scratch<'a>,
    /// The addresses of the stack slots.
    pub slots: FxHashSet<Value>,
    /// What `llvm.expect` says about its results, and about comparisons of them.
    expectations: FxHashMap<Name<'a>, Expectation>,
    /// The same, for the instruction being read.
    pub expectation: Option<Expectation>,
    /// Whether the function may change the rounding mode.
    pub strict_floats: bool,
    personality: Option<Lexer<'a>>,
    pads: FxHashMap<Block, exceptions::Pad>,
    depth: u32,
}

/// Reads a function's body and defines it.
pub fn define<'a>(
    unit: &mut Unit<'a>,
    module: &mut Module,
    tables: &mut Scratch<'a>,
    function: &Function<'a>,
) -> Result<()> {
    let lex = function.body.peek();
    tables.locals.reset(lex.source().len() - lex.start);
    tables.leaves.clear();
    tables.blocks.find_labels(lex, function.entry_number)?;
    let signature = module[function.symbol].signature;
    let strict_floats = signature.is_some_and(|id| module[id].attrs.contains(FunctionAttrs::STRICTFP));
    let b = module.define_function(function.symbol)?;
    let (slots, expectations, pads) = Default::default();
    let mut body = Body {
        lex,
        b,
        unit,
        symbol: function.symbol,
        tables,
        slots,
        expectations,
        expectation: None,
        strict_floats,
        personality: function.personality,
        pads,
        depth: 0,
    };
    body.bind_params(function)?;
    while body.enter_next_block() {
        while !body.b.is_terminated() {
            body.statement()?;
        }
        body.check_block_end()?;
    }
    body.b.finish()
}

impl<'a> Body<'_, 'a> {
    fn bind_params(&mut self, function: &Function<'a>) -> Result<()> {
        let mut next = 0;
        for &(name, ty) in &function.params {
            let count = self.unit.types.leaf_count(ty) as usize;
            let is_aggregate = count > 0 && matches!(ty, Ty::Compound(_)) && self.is_aggregate(next);
            let leaves: Leaves = if is_aggregate {
                let (copy, types) = (self.b.param(next), self.unit.types.flatten(ty, &function.body)?);
                let load = |&(leaf, offset)| {
                    let address = offset_address(&mut self.b, copy, offset as i64, Flags::empty());
                    self.b.load(leaf, address, Mem::PLAIN)
                };
                types.iter().map(load).collect()
            } else {
                (next..next + count).map(|index| self.b.param(index)).collect()
            };
            next += if is_aggregate { 1 } else { count };
            if !self.bind(name, ty, &leaves) {
                return Err(function.body.invalid("two parameters have the same name"));
            }
        }
        Ok(())
    }

    fn is_aggregate(&mut self, param: usize) -> bool {
        let module = self.b.module();
        let signature = module[self.symbol].signature;
        signature.is_some_and(|id| matches!(module[id].params[param].passing, Passing::Aggregate(_)))
    }

    /// Names a value, and says whether the name is new.
    #[inline]
    fn bind(&mut self, name: Name<'a>, ty: Ty, leaves: &[Value]) -> bool {
        let leaves = Span::append(&mut self.tables.leaves, leaves.iter().copied());
        self.tables.locals.insert(name, Local { ty, leaves })
    }

    #[inline]
    fn bind_result(&mut self, name: &Lexer<'a>, result: &Typed) -> Result<()> {
        if result.ty == Ty::Void {
            return Err(name.invalid("this instruction has no result to name"));
        }
        if !self.bind(name.name(), result.ty, &result.leaves) {
            return Err(name.invalid(format!("`{}` is defined twice", name.spelling())));
        }
        Ok(())
    }

    #[inline]
    fn single(&self, value: Value) -> Typed {
        Typed { ty: Ty::Value(self.b.type_of(value)), leaves: Leaves::inline([value]) }
    }

    fn statement(&mut self) -> Result<()> {
        let first = self.lex;
        match first.kind {
            Kind::Hash => return self.debug_record(),
            Kind::Local => {
                self.lex.advance();
                self.lex.expect(b'=')?;
            }
            _ => {}
        }
        self.locate(first.start);
        let is_invoke = self.lex.word() == "invoke";
        let result = self.instruction()?;
        let expectation = self.expectation.take();
        if first.kind == Kind::Local {
            self.expectations.extend(expectation.map(|expectation| (first.name(), expectation)));
            self.bind_result(&first, &result)?;
        }
        if is_invoke {
            self.finish_invoke()?;
        }
        Attachments::parse(&mut self.lex).map(drop)
    }

    fn instruction(&mut self) -> Result<Typed> {
        let at = self.lex;
        let word = self.lex.take(Kind::Word, "an instruction")?;
        let value = match word {
            "load" => return self.load(),
            "store" => return self.store().map(|()| Typed::void()),
            "call" => return self.call(Opcode::Call),
            "br" => return self.branch().map(|()| Typed::void()),
            "getelementptr" => self.element_address(false)?,
            "icmp" => self.compare_integers()?,
            "fcmp" => self.compare_floats()?,
            "fneg" => self.negate()?,
            "alloca" => self.alloca()?,
            "select" => return self.select(),
            "freeze" => return self.freeze(),
            "tail" | "notail" => return self.lex.expect_word("call").and_then(|()| self.call(Opcode::Call)),
            "ret" => return self.ret().map(|()| Typed::void()),
            "switch" => return self.switch().map(|()| Typed::void()),
            "unreachable" => {
                self.b.unreachable();
                return Ok(Typed::void());
            }
            "extractvalue" => return self.extract_value(),
            "insertvalue" => return self.insert_value(),
            "extractelement" => self.extract_element()?,
            "insertelement" => self.insert_element()?,
            "shufflevector" => self.shuffle()?,
            "cmpxchg" => return self.compare_exchange(),
            "atomicrmw" => self.read_modify_write()?,
            "fence" => return self.fence().map(|()| Typed::void()),
            "va_arg" => self.va_arg()?,
            "phi" => return Err(at.invalid("a `phi` belongs at the start of a block other than the entry")),
            "indirectbr" => return self.indirect_branch().map(|()| Typed::void()),
            "callbr" => return Err(at.unsupported("`callbr` (`asm goto`)")),
            "musttail" => return self.lex.expect_word("call").and_then(|()| self.call(Opcode::TailCall)),
            "invoke" => return self.call(Opcode::TryCall),
            "landingpad" => return self.landing_pad(&at),
            "resume" => return self.resume().map(|()| Typed::void()),
            "catchswitch" | "catchpad" | "catchret" | "cleanuppad" | "cleanupret" => {
                return Err(at.unsupported(format_args!("`{word}` (Microsoft's exception handling)")));
            }
            _ => self.arithmetic(&at, false)?,
        };
        Ok(self.single(value))
    }
}
