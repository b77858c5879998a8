//! Calls: plain ones, those that catch, and those that take the caller's place.

use smallvec::SmallVec;

use super::FunctionBuilder;
use crate::{Block, EntityRef, Immediate, Opcode, Otherwise, SigId, Symbol, Type, Value};

/// What a handler of a [`catch`](FunctionBuilder::catch) is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Catches {
    /// Exceptions that the personality routine finds to match this symbol, such as a C++ `type_info`.
    Type(Symbol),
    /// Every exception, which then counts as caught.
    All,
    /// Any that no earlier handler takes, on its way to a frame that catches it. This handler comes last.
    Cleanup,
    /// Any that no earlier handler takes, as one that mustn't get further. This handler comes last.
    Forbidden,
}

/// Calls.
impl FunctionBuilder<'_> {
    /// Calls a declared function, and gives its results.
    pub fn call(&mut self, callee: Symbol, args: &[Value]) -> SmallVec<Value, 2> {
        self.call_named(Opcode::Call, callee, args)
    }

    /// Calls an address under an [interned](crate::Module::intern_signature) signature, and gives the results.
    pub fn call_indirect(&mut self, signature: SigId, callee: Value, args: &[Value]) -> SmallVec<Value, 2> {
        self.call_address(Opcode::Call, signature, callee, args)
    }

    /// As [`call`](Self::call), where the block's [`catch`](Self::catch) says what happens if the callee unwinds.
    pub fn try_call(&mut self, callee: Symbol, args: &[Value]) -> SmallVec<Value, 2> {
        self.call_named(Opcode::TryCall, callee, args)
    }

    /// The same for an address.
    pub fn try_call_indirect(
        &mut self,
        signature: SigId,
        callee: Value,
        args: &[Value],
    ) -> SmallVec<Value, 2> {
        self.call_address(Opcode::TryCall, signature, callee, args)
    }

    /// Returns what a declared function does, ending the block. The callee takes this function's place on the stack.
    ///
    /// ```
    /// use windlass_ir::{CallConv, Linkage, Module, Signature, Type};
    ///
    /// let mut module = Module::new();
    /// let signature = Signature::new([Type::I64], [Type::I64]).with_conv(CallConv::Tail);
    /// let step = module.declare_function("step", &signature, Linkage::Global)?;
    /// let next = module.declare_function("next", &signature, Linkage::Global)?;
    /// let mut b = module.define_function(step)?;
    /// let state = b.param(0);
    /// b.tail_call(next, &[state]);
    /// b.finish()?;
    /// # Ok::<(), windlass_ir::Error>(())
    /// ```
    pub fn tail_call(&mut self, callee: Symbol, args: &[Value]) {
        self.call_named(Opcode::TailCall, callee, args);
    }

    /// The same for an address.
    pub fn tail_call_indirect(&mut self, signature: SigId, callee: Value, args: &[Value]) {
        self.call_address(Opcode::TailCall, signature, callee, args);
    }

    /// Ends a block that has a [`try_call`](Self::try_call). Control goes to `returned` if that returns,
    /// and if it unwinds, to the first handler that the `personality` routine finds to apply.
    ///
    /// ```
    /// use windlass_ir::{Catches, Linkage, Module, Signature, Type};
    ///
    /// let mut module = Module::new();
    /// let mut declare = |name, params: &[Type]| {
    ///     module.declare_function(name, &Signature::new(params.iter().copied(), []), Linkage::Global)
    /// };
    /// let (guarded, work, unlock) = (declare("guarded", &[])?, declare("work", &[])?, declare("unlock", &[])?);
    /// let (personality, resume) = (declare("__gcc_personality_v0", &[])?, declare("_Unwind_Resume", &[Type::PTR])?);
    ///
    /// let mut b = module.define_function(guarded)?;
    /// let (returned, unwinding) = (b.block(), b.block());
    /// b.try_call(work, &[]);
    /// b.catch(personality, (returned, &[]), &[(Catches::Cleanup, unwinding, &[])]);
    /// b.switch_to(unwinding);
    /// let exception = b.exception();
    /// b.call(unlock, &[]);
    /// b.call(resume, &[exception]);
    /// b.unreachable();
    /// b.switch_to(returned);
    /// b.ret(&[]);
    /// b.finish()?;
    /// # Ok::<(), windlass_ir::Error>(())
    /// ```
    pub fn catch(
        &mut self,
        personality: Symbol,
        returned: (Block, &[Value]),
        handlers: &[(Catches, Block, &[Value])],
    ) {
        let (mut operands, mut otherwise) = (vec![self.symbol_addr(personality)], Otherwise::Pass);
        for handler in handlers {
            match handler.0 {
                _ if otherwise != Otherwise::Pass => {
                    self.misuse("catch", format!("no handler can follow that for `{}`", otherwise.name()));
                }
                Catches::Type(symbol) => operands.push(self.symbol_addr(symbol)),
                Catches::All => operands.push(self.constant(Type::PTR, 0)),
                Catches::Cleanup => otherwise = Otherwise::Cleanup,
                Catches::Forbidden => otherwise = Otherwise::Forbidden,
            }
        }
        let targets = std::iter::once(returned).chain(handlers.iter().map(|handler| (handler.1, handler.2)));
        self.branch(Opcode::Catch, &operands, otherwise.to_word(), targets);
    }

    fn call_named(&mut self, op: Opcode, callee: Symbol, args: &[Value]) -> SmallVec<Value, 2> {
        let cause = match self.module.symbol(callee).map(|info| info.signature.ok_or(&info.name)) {
            Ok(Ok(signature)) => {
                let address = self.symbol_addr(callee);
                return self.call_address(op, signature, address, args);
            }
            Ok(Err(name)) => format!("`{name}` is data, not a function"),
            Err(error) => error.cause().to_owned(),
        };
        [self.misuse(op.name(), cause)][..].into()
    }

    fn call_address(
        &mut self,
        op: Opcode,
        signature: SigId,
        callee: Value,
        args: &[Value],
    ) -> SmallVec<Value, 2> {
        if signature.index() >= self.module.signature_count() {
            return [self.misuse(op.name(), format!("{signature} is from another module"))][..].into();
        }
        let results = if op == Opcode::TailCall { &[] } else { &self.module[signature].results[..] };
        let types: SmallVec<Type, 4> = results.iter().map(|result| result.ty).collect();
        let operands: SmallVec<Value, 8> = std::iter::once(callee).chain(args.iter().copied()).collect();
        let first = types.first().copied().unwrap_or(Type::VOID);
        let call = self.instruction(op, Some(first), &operands, signature.to_word());
        let result = |(index, ty)| match index {
            0 => call,
            _ => self.instruction(Opcode::Result, Some(ty), &[call], index),
        };
        (0..).zip(types).map(result).collect()
    }
}
