//! What a language's runtime uses: unwinding, tail calls, roots, pinned registers and stack checks.

use windlass::ir::{CallConv, Catches, IntCond, Linkage, Mem, Module, SigId, Signature, Symbol, Type, Value};

use super::Generator;

/// What `@f`'s helpers need in order to throw. Nothing stops a forced unwind but a handler.
pub(super) const DECLARATIONS: &str = "
data local thread_local @exception writable = [zeros 32]
func @__gcc_personality_v0() -> i32
func @_Unwind_ForcedUnwind(ptr, ptr, ptr) -> i32
func local @go_on() -> i32 {
    ret 0
}
";

impl Generator<'_, '_> {
    fn symbol(&mut self, name: &str) -> Symbol {
        self.b.module().lookup(name).unwrap()
    }

    fn address_of(&mut self, name: &str) -> Value {
        let symbol = self.symbol(name);
        self.b.symbol_addr(symbol)
    }

    pub(super) fn runtime_statement(&mut self) {
        match self.choices.below(6) {
            0 => self.through_pinned(),
            1 => self.through_root(),
            2 => {
                let limit = self.b.iconst(Type::PTR, 4096);
                self.b.check_stack(limit);
            }
            _ if self.own.is_helper => self.throw_perhaps(),
            _ => self.call(),
        }
    }

    fn through_pinned(&mut self) {
        let (old, number) = (self.b.get_pinned(0), self.expression(Type::I64, 0));
        let new = self.b.inttoptr(number);
        self.b.set_pinned(new, 0);
        self.call_small("bump");
        let kept = self.b.get_pinned(0);
        self.b.set_pinned(old, 0);
        let kept = self.b.ptrtoint(kept);
        self.mix(kept);
    }

    fn through_root(&mut self) {
        let (root, pointer) = (self.b.root_slot(), self.pointer());
        self.b.store(pointer, root, Mem::PLAIN);
        self.call();
        let pointer = self.b.load(Type::PTR, root, Mem::PLAIN);
        let byte = self.b.load(Type::I8, pointer, Mem::PLAIN);
        self.mix(byte);
    }

    fn throw_perhaps(&mut self) {
        let (cond, [throw, onward]) = (self.condition(1), [(); 2].map(|()| self.b.block()));
        self.b.br(cond, throw, &[], onward, &[]);
        self.b.switch_to(throw);
        let args = [self.address_of("exception"), self.address_of("go_on"), self.b.iconst(Type::PTR, 0)];
        let unwind = self.symbol("_Unwind_ForcedUnwind");
        self.b.call(unwind, &args);
        self.b.unreachable();
        self.b.switch_to(onward);
    }

    /// Makes a call, and goes on whether it returns or unwinds.
    pub(super) fn call_and_catch(&mut self, signature: SigId, callee: Value, args: &[Value]) {
        let results = self.b.try_call_indirect(signature, callee, args);
        let [returned, mistaken, caught, onward] = [(); 4].map(|()| self.b.block());
        let (personality, ty) = (self.symbol("__gcc_personality_v0"), self.symbol("table"));
        let handlers = [(Catches::Type(ty), mistaken, &[][..]), (Catches::Cleanup, caught, &[])];
        self.b.catch(personality, (returned, &[]), &handlers[self.choices.below(2)..]);
        self.b.switch_to(mistaken);
        self.b.jump(onward, &[]);
        self.b.switch_to(caught);
        let (found, thrown) = (self.b.exception(), self.address_of("exception"));
        let is_same = self.b.icmp(found, thrown, IntCond::Eq);
        self.mix(is_same);
        self.statements(3, 0);
        self.b.jump(onward, &[]);
        self.b.switch_to(returned);
        results.into_iter().for_each(|result| self.mix(result));
        self.b.jump(onward, &[]);
        self.b.switch_to(onward);
    }

    /// Returns by way of a function that gives back its last arguments, if one can. Says whether it has.
    pub(super) fn leave_by_tail_call(&mut self, own: &Signature, results: &[Value]) -> bool {
        let is_small = own.results.iter().all(|result| !result.ty.is_vector() && result.ty.bits() <= 64);
        if !is_small || own.named_params.is_some() || own.conv == CallConv::PreserveAll {
            return false;
        }
        let padding = if own.conv == CallConv::Tail { self.choices.below(12) } else { 0 };
        let mut args: Vec<_> = (0..padding).map(|_| self.expression(Type::I64, 0)).collect();
        args.extend(results);
        let mut signature =
            Signature::new(args.iter().map(|&arg| self.b.type_of(arg)), []).with_conv(own.conv);
        signature.results = own.results.clone();
        let callee = define_echo(self.b.module(), &signature);
        self.b.tail_call(callee, &args);
        true
    }
}

fn define_echo(module: &mut Module, signature: &Signature) -> Symbol {
    let name = format!("echo{}", module.symbols().len());
    let symbol = module.declare_function(&name, signature, Linkage::Local).unwrap();
    let (mut b, count) = (module.define_function(symbol).unwrap(), signature.params.len());
    let results: Vec<_> = (count - signature.results.len()..count).map(|index| b.param(index)).collect();
    b.ret(&results);
    b.finish().unwrap();
    symbol
}
