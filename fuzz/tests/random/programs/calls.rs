//! Signatures and calls. A function calls only those that were made before it.

use windlass::ir::{
    CallConv, IntCond, Layout, Linkage, Mem, Module, Opcode, Param, Passing, Signature, Symbol, Type, Value,
};

use super::{ARRAY_BYTES, Features, Generator, INTEGER_VARIABLES};
use crate::choices::Choices;

/// A function, which takes two pointers and a first value for each of its variables.
pub struct Callee {
    pub symbol: Symbol,
    pub is_helper: bool,
    signature: Signature,
    /// The types of all arguments after the pointers.
    arguments: Vec<Type>,
    /// A structure that comes after those, if the function is variadic.
    trailer: Option<Layout>,
    /// The variables that it returns.
    results: Vec<usize>,
}

const POINTERS: usize = 2;

/// Whether C passes the type through `...` as it is.
fn is_promoted(ty: &Type) -> bool {
    [Type::I32, Type::I64, Type::F64].contains(ty)
}

impl Callee {
    pub(super) fn declare(
        module: &mut Module,
        name: &str,
        types: &[Type],
        is_helper: bool,
        features: Features,
        choices: &mut Choices<'_>,
    ) -> Self {
        let results: Vec<_> = match is_helper {
            true => (0..choices.pick(&[1, 1, 0, 2, 5])).map(|_| choices.below(types.len())).collect(),
            false => (0..types.len()).collect(),
        };
        let is_variadic = is_helper && features.frames && choices.one_in(2);
        let unnamed = types[INTEGER_VARIABLES..].iter().rev().take_while(|ty| is_variadic && is_promoted(ty));
        let named = &types[..types.len() - unnamed.count()];
        let mut signature = Signature::new(
            [Type::PTR; POINTERS].iter().chain(named).copied(),
            results.iter().map(|&index| types[index]),
        );
        for param in signature.params.iter_mut().chain(&mut signature.results) {
            if [Type::I8, Type::I16].contains(&param.ty) {
                param.passing = choices.pick(&[Passing::Direct, Passing::Zext, Passing::Sext]);
            }
        }
        if is_helper && features.frames && choices.one_in(3) {
            signature.params[1] = Param::new(Type::PTR, Passing::ByVal { size: ARRAY_BYTES - 8, align: 1 });
        }
        if features.x64_only && choices.one_in(2) {
            signature = signature.with_conv(CallConv::Windows);
        }
        if features.runtime && is_helper && !is_variadic {
            signature.conv = choices.pick(&[signature.conv, CallConv::Tail, CallConv::PreserveAll]);
        }
        let trailer = is_variadic.then(|| {
            let members: Vec<_> =
                (0..=choices.below(3)).map(|_| choices.pick(&[Type::I64, Type::F64])).collect();
            Layout::structure(members.into_iter().map(Layout::from))
        });
        let signature = if is_variadic { signature.variadic() } else { signature };
        let symbol = module.declare_function(name, &signature, Linkage::Local).unwrap();
        Self { symbol, is_helper, signature, arguments: types.to_vec(), trailer, results }
    }
}

impl Generator<'_, '_> {
    /// The first value of each variable.
    pub(super) fn receive(&mut self, types: &[Type]) -> Vec<Value> {
        let named = self.own.signature.params.len();
        let mut values: Vec<_> = (POINTERS..named).map(|index| self.b.param(index)).collect();
        let Some(trailer) = self.own.trailer.clone() else { return values };
        let [list, copy] = [(); 2].map(|()| self.b.stack_slot(32, 8));
        self.b.va_start(list);
        values.extend(types[values.len()..].iter().map(|&ty| self.b.va_arg(ty, list)));
        self.b.va_copy(copy, list);
        let signature = self.b.module().intern_signature(&Signature::new([], []).with_aggregate(trailer));
        let array = self.base_address(2);
        self.b.va_arg_aggregate(copy, array, signature.unwrap());
        let first = self.b.load(Type::I32, array, Mem::PLAIN);
        values[3] = self.b.xor(values[3], first);
        values
    }

    pub(super) fn leave(&mut self) {
        let results: Vec<_> = self.own.results.iter().map(|&index| self.get(index)).collect();
        let is_tail = self.features.runtime && self.own.is_helper && self.choices.one_in(2);
        if !(is_tail && self.leave_by_tail_call(&self.own.signature, &results)) {
            self.b.ret(&results);
        }
    }

    pub(super) fn call(&mut self) {
        if self.callees.is_empty() || self.choices.one_in(4) {
            let byte = self.call_small("bump");
            return self.mix(byte);
        }
        let callee = &self.callees[self.choices.below(self.callees.len())];
        let mut signature = callee.signature.clone();
        let mut args: Vec<_> = (0..POINTERS).map(|_| self.pointer()).collect();
        args.extend(callee.arguments.iter().map(|&ty| self.expression(ty, 0)));
        if let Some(trailer) = &callee.trailer {
            let unnamed = &callee.arguments[signature.params.len() - POINTERS..];
            signature = unnamed.iter().fold(signature, |signature, &ty| signature.with_param(ty));
            signature = signature.with_aggregate(trailer.clone());
            args.push(self.base_address(2));
        }
        let (signature, address) =
            (self.b.module().intern_signature(&signature).unwrap(), self.b.symbol_addr(callee.symbol));
        let address = if self.features.rare_opcodes && self.choices.one_in(3) {
            self.b.opaque(address)
        } else {
            address
        };
        // Nothing may unwind out of `@f`.
        if self.features.runtime && (!self.own.is_helper || self.choices.one_in(2)) {
            return self.call_and_catch(signature, address, &args);
        }
        self.b.call_indirect(signature, address, &args).into_iter().for_each(|result| self.mix(result));
    }

    /// Calls a new function that calls itself, and then perhaps combines the result with something.
    pub(super) fn recurse(&mut self) {
        let steps = ["add", "mul", "xor", "and", "or", "sub"];
        let [first, second] = [(); 2].map(|()| (self.choices.pick(&steps), self.choices.below(3)));
        let name = format!("recurse{}", self.b.module().symbols().len());
        let symbol = define_recursive(self.b.module(), &name, [first, second], self.choices.one_in(2));
        let ((address, _), mask) = (self.address(true), self.b.iconst(Type::I32, 7));
        let [depth, seed] = [(); 2].map(|()| self.expression(Type::I32, 0));
        let depth = self.b.and(depth, mask);
        for _ in 0..=self.choices.below(2) {
            let result = self.b.call(symbol, &[depth, seed, address])[0];
            self.mix(result);
            if self.choices.one_in(2) {
                self.store();
            }
        }
    }

    /// Calls one of the functions that [`define_small`] defines.
    pub(super) fn call_small(&mut self, name: &str) -> Value {
        let (address, _) = self.address(true);
        let symbol = self.b.module().lookup(name).unwrap_or_else(|| define_small(self.b.module(), name));
        self.b.call(symbol, &[address])[0]
    }
}

/// `peek` reads the byte at its argument, and promises to do no more. `bump` changes it, and `@shared` too.
fn define_small(module: &mut Module, name: &str) -> Symbol {
    use windlass::ir::{FunctionAttrs, MemoryEffects};
    let mut signature = Signature::new([Type::PTR], [Type::I8]);
    if name == "peek" {
        signature = signature.with_attrs(FunctionAttrs::WILLRETURN | FunctionAttrs::NOUNWIND);
        signature.memory = MemoryEffects::READ_ARGS;
    }
    let (symbol, shared) = (
        module.declare_function(name, &signature, Linkage::Local).unwrap(),
        module.lookup("shared").unwrap(),
    );
    let mut b = module.define_function(symbol).unwrap();
    let (address, shared, step) = (b.param(0), b.symbol_addr(shared), b.iconst(Type::I8, 3));
    let old = b.load(Type::I8, address, Mem::PLAIN);
    if name == "bump" {
        let new = b.add(old, step);
        b.store(new, address, Mem::PLAIN);
        b.store(old, shared, Mem::PLAIN);
    }
    b.ret(&[old]);
    b.finish().unwrap();
    symbol
}

/// Odd and even depths each have a call, and a step that is given by an opcode and which operand the result is.
fn define_recursive(module: &mut Module, name: &str, steps: [(&str, usize); 2], writes: bool) -> Symbol {
    let signature = Signature::new([Type::I32, Type::I32, Type::PTR], [Type::I32]);
    let symbol = module.declare_function(name, &signature, Linkage::Local).unwrap();
    let mut b = module.define_function(symbol).unwrap();
    let ([depth, seed, address], [base, deeper, odd, even]) =
        ([0, 1, 2].map(|index| b.param(index)), [(); 4].map(|()| b.block()));
    let [zero, one] = [0, 1].map(|number| b.iconst(Type::I32, number));
    let is_done = b.icmp(depth, zero, IntCond::Eq);
    b.br(is_done, base, &[], deeper, &[]);
    b.switch_to(base);
    b.ret(&[seed]);
    b.switch_to(deeper);
    let (held, less, is_odd) =
        (b.load(Type::I32, address, Mem::PLAIN), b.sub(depth, one), b.trunc(Type::I1, depth));
    let next = b.add(seed, held);
    if writes {
        b.store(next, address, Mem::PLAIN);
    }
    b.br(is_odd, odd, &[], even, &[]);
    for (block, (step, place)) in [odd, even].into_iter().zip(steps) {
        b.switch_to(block);
        let (inner, op) = (b.call(symbol, &[less, next, address])[0], Opcode::from_name(step).unwrap());
        let operands = [[inner, held], [held, inner]];
        let result = operands.get(place).map_or(inner, |operands| b.instruction(op, None, operands, 0));
        b.ret(&[result]);
    }
    b.finish().unwrap();
    symbol
}
