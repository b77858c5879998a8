//! `invoke`, `landingpad` and `resume`.
//!
//! An `invoke` becomes a `try_call` and a `catch`, with an edge to the landing pad for each of its clauses.
//! The pad gets one more parameter, and each edge passes it the number that LLVM's selector would have.

use windlass_ir::{Block, Catches, FunctionAttrs, Linkage, Result, Signature, Symbol, Type, Value};

use super::{Body, Leaves, Typed};
use crate::lexer::{Kind, Lexer};
use crate::types::Ty;

const RESUME: &str = "_Unwind_Resume";

/// A block that starts with a `landingpad`.
pub struct Pad {
    handlers: Vec<Catches>,
    selector: Value,
}

/// What `llvm.eh.typeid.for` gives. It is the same in every function, so it stays right when they are inlined.
fn selector(handler: Catches) -> i64 {
    match handler {
        Catches::Type(symbol) => i64::from(symbol.as_u32()) + 2,
        Catches::All => 1,
        Catches::Cleanup => 0,
        Catches::Forbidden => -1,
    }
}

impl<'a> Body<'_, 'a> {
    /// Takes `ptr @type` or `ptr null`.
    fn caught_type(&mut self) -> Result<Catches> {
        self.lex.expect_word("ptr")?;
        while matches!(self.lex.word(), "nonnull" | "noundef") {
            self.lex.advance();
        }
        if self.lex.eat_word("null") {
            Ok(Catches::All)
        } else {
            self.unit.globals.take(&mut self.lex).map(Catches::Type)
        }
    }

    /// Takes what follows `landingpad`, and gives its type and its handlers.
    fn clauses(&mut self) -> Result<(Ty, Vec<Catches>)> {
        let at = self.lex;
        let ty = self.ty()?;
        if !self.unit.types.flatten(ty, &at)?.iter().map(|leaf| leaf.0).eq([Type::PTR, Type::I32]) {
            return Err(at.unsupported("a `landingpad` whose type isn't `{ ptr, i32 }`"));
        }
        let (is_cleanup, mut handlers) = (self.lex.eat_word("cleanup"), Vec::new());
        loop {
            if self.lex.eat_word("catch") {
                handlers.push(self.caught_type()?);
            } else if !self.lex.eat_word("filter") {
                break;
            } else if self.lex.peek().text == "0" {
                (0..2).try_for_each(|_| self.lex.skip())?;
                handlers.push(Catches::Forbidden);
            } else {
                return Err(self.lex.unsupported("a `filter` that lists types"));
            }
        }
        handlers.extend(is_cleanup.then_some(Catches::Cleanup));
        let last = handlers.iter().position(|handler| !matches!(handler, Catches::Type(_)));
        handlers.truncate(last.map_or(usize::MAX, |last| last + 1));
        Ok((ty, handlers))
    }

    /// Notes the clauses of a block that has just been reached, if the lexer is at its `landingpad`.
    pub(super) fn prepare_pad(&mut self, block: Block) -> Result<()> {
        if self.lex.eat_word("landingpad") {
            let pad = Pad { handlers: self.clauses()?.1, selector: self.b.block_param(block, Type::I32) };
            self.pads.insert(block, pad);
        }
        Ok(())
    }

    pub(super) fn landing_pad(&mut self, at: &Lexer<'a>) -> Result<Typed> {
        let misplaced = || {
            at.invalid(
                "a `landingpad` needs a name, and belongs at the start of a block other than the entry",
            )
        };
        let selector = self.pads.get(&self.b.current_block()).ok_or_else(misplaced)?.selector;
        Ok(Typed { ty: self.clauses()?.0, leaves: Leaves::from([self.b.exception(), selector]) })
    }

    /// Takes the edges of an `invoke`, once its result has its name.
    pub(super) fn finish_invoke(&mut self) -> Result<()> {
        let at = self.lex;
        self.lex.expect_word("to")?;
        let (returned, returned_args) = self.edge()?;
        self.lex.expect_word("unwind")?;
        let (pad, args) = self.edge()?;
        let handlers = self
            .pads
            .get(&pad)
            .ok_or_else(|| at.invalid("an `invoke` must unwind to a `landingpad`"))?
            .handlers
            .clone();
        let with_selector = |&handler| [&args[..], &[self.b.iconst(Type::I32, selector(handler))]].concat();
        let args: Vec<_> = handlers.iter().map(with_selector).collect();
        let handlers: Vec<_> =
            handlers.into_iter().zip(&args).map(|(handler, args)| (handler, pad, &args[..])).collect();
        let personality = self.personality(&at)?;
        self.b.catch(personality, (returned, &returned_args), &handlers);
        Ok(())
    }

    fn personality(&self, at: &Lexer<'a>) -> Result<Symbol> {
        let named = self.personality.filter(|name| name.kind == Kind::Global);
        self.unit.globals.take(
            &mut named
                .ok_or_else(|| at.invalid("a function with an `invoke` must name its `personality`"))?,
        )
    }

    pub(super) fn resume(&mut self) -> Result<()> {
        let (at, signature) = (self.lex, Signature::new([Type::PTR], []).with_attrs(FunctionAttrs::NORETURN));
        let exception = *self.typed()?.leaves.first().ok_or_else(|| at.invalid("this holds no exception"))?;
        let module = self.b.module();
        let routine = module
            .lookup(RESUME)
            .map_or_else(|| module.declare_function(RESUME, &signature, Linkage::Global), Ok)?;
        let (signature, routine) = (module.intern_signature(&signature)?, self.b.symbol_addr(routine));
        self.b.call_indirect(signature, routine, &[exception]);
        self.b.unreachable();
        Ok(())
    }

    /// Takes the argument of `llvm.eh.typeid.for`.
    pub(super) fn type_number(&mut self) -> Result<Value> {
        self.lex.expect(b'(')?;
        let number = selector(self.caught_type()?);
        self.lex.expect(b')').map(|()| self.b.iconst(Type::I32, number))
    }
}
