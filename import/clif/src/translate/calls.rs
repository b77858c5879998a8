//! Calls, and the symbols that a function refers to.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{
    self as clif, ArgumentPurpose, ExternalName, GlobalValueData, KnownSymbol, Opcode as Op,
};
use windlass::{SigId, Value};

use super::control::Values;
use super::{Body, Name, Reference};

#[derive(Clone, Copy)]
pub(super) enum Callee {
    Named(clif::FuncRef),
    FirstArgument(clif::SigRef),
}

pub(super) struct Call {
    pub signature: SigId,
    pub address: Value,
    pub args: Values,
}

impl Body<'_, '_> {
    pub(super) fn call(&mut self, inst: clif::Inst, op: Op, callee: Callee, args: &[clif::Value]) {
        let Some(Call { signature, address, args }) = self.prepare_call(callee, args) else { return };
        if matches!(op, Op::ReturnCall | Op::ReturnCallIndirect) {
            return self.b.tail_call_indirect(signature, address, &args);
        }
        self.note_roots(inst);
        let results = self.b.call_indirect(signature, address, &args);
        self.set_results(inst, &results);
    }

    pub(super) fn prepare_call(&mut self, callee: Callee, mut args: &[clif::Value]) -> Option<Call> {
        let (handle, address) = match callee {
            Callee::Named(function) => {
                let address = self.function_address(function);
                (self.dfg.ext_funcs.get(function)?.signature, address)
            }
            Callee::FirstArgument(handle) => {
                let Some(&address) = args.split_off_first() else { return self.invalid("it has no callee") };
                (handle, self.pointer(address))
            }
        };
        let signature = self.signature(handle)?;
        let params = &self.dfg.signatures[handle].params;
        let argument = |(index, &arg): (usize, _)| match params.get(index).map(|param| param.purpose) {
            Some(ArgumentPurpose::StructArgument(_) | ArgumentPurpose::StructReturn) => self.pointer(arg),
            _ => self.value(arg),
        };
        Some(Call { signature, address, args: args.iter().enumerate().map(argument).collect() })
    }

    /// The handler of a stack overflow takes the first few parameters. It never returns, so its results can be any.
    pub(super) fn tail_call_handler(&mut self, handler: clif::FuncRef, params: &[clif::Value]) {
        let Some(call) = self.prepare_call(Callee::Named(handler), params) else { return };
        let mut signature = self.dfg.signatures[self.dfg.ext_funcs[handler].signature].clone();
        signature.returns.clone_from(&self.function.signature.returns);
        match self.state.signature(self.b.module(), &signature) {
            Ok(id) => self.b.tail_call_indirect(
                id,
                call.address,
                &call.args[..signature.params.len().min(params.len())],
            ),
            Err(error) => self.fail(error),
        }
    }

    fn signature(&mut self, handle: clif::SigRef) -> Option<SigId> {
        let Some(signature) = self.dfg.signatures.get(handle) else { return self.foreign(handle) };
        if self.state.signatures[handle.index()].is_none() {
            let id = self.state.signature(self.b.module(), signature);
            self.state.signatures[handle.index()] = self.or_fail(id.map(Some));
        }
        self.state.signatures[handle.index()]
    }

    pub(super) fn function_address(&mut self, function: clif::FuncRef) -> Value {
        let Some(data) = self.dfg.ext_funcs.get(function) else { return self.foreign(function) };
        if self.state.callees[function.index()] == Value::NONE {
            let Some(signature) = self.signature(data.signature) else { return Value::NONE };
            self.state.callees[function.index()] = self.address_of(&data.name, Some(signature), false);
        }
        self.state.callees[function.index()]
    }

    pub(super) fn symbol_value(&mut self, global: clif::GlobalValue) -> Value {
        let Some(GlobalValueData::Symbol { name, offset, tls, .. }) = self.function.global_values.get(global)
        else {
            return self.invalid(format!("{global} isn't a symbol of this function"));
        };
        let start = self.address_of(name, None, *tls);
        self.offset(start, offset.bits())
    }

    fn address_of(&mut self, name: &ExternalName, signature: Option<SigId>, thread_local: bool) -> Value {
        let text;
        let name = match name {
            &ExternalName::User(handle) => match self.function.params.user_named_funcs().get(handle) {
                Some(name) => Name::User(name),
                None => return self.foreign(handle),
            },
            ExternalName::TestCase(name) => {
                text = String::from_utf8_lossy(name.raw());
                Name::Text(&text)
            }
            &ExternalName::LibCall(routine) => Name::LibCall(routine),
            ExternalName::KnownSymbol(KnownSymbol::ElfGlobalOffsetTable) => {
                Name::Text("_GLOBAL_OFFSET_TABLE_")
            }
            ExternalName::KnownSymbol(KnownSymbol::CoffTlsIndex) => Name::Text("_tls_index"),
        };
        match (self.resolve)(self.b.module(), Reference { name, signature, thread_local }) {
            Ok(symbol) => self.b.symbol_addr(symbol),
            Err(error) => self.fail(error),
        }
    }
}
