//! Signatures and calls.

use cranelift_codegen::ir::{
    self as clif, AbiParam, ArgumentPurpose, ExtFuncData, ExternalName, InstBuilder,
};
use cranelift_module::FuncId;
use windlass::ir::Routine;
use windlass::{Block, FunctionAttrs, Param, Passing, SigId, Signature, Type, Value};

use super::function::{Translator, clif_type};
use super::{Bridged, Object, unsupported};

/// A function, as one call sees it.
pub type Callee = (FuncId, clif::SigRef);

/// How many floats System V passes in registers.
const FLOAT_REGISTERS: usize = 8;

fn abi_param(param: &Param) -> Bridged<AbiParam> {
    let plain = AbiParam::new(clif_type(param.ty)?);
    let special = |purpose| AbiParam::special(plain.value_type, purpose);
    Ok(match param.passing {
        Passing::Direct => plain,
        Passing::Zext => plain.uext(),
        Passing::Sext if param.ty != Type::I1 => plain.sext(),
        Passing::Sret => special(ArgumentPurpose::StructReturn),
        Passing::ByVal { size, align: ..=8 } => {
            special(ArgumentPurpose::StructArgument(size.next_multiple_of(8)))
        }
        _ => return unsupported("with an argument that it can't pass"),
    })
}

impl Translator<'_> {
    fn signature(&self, signature: &Signature) -> Bridged<clif::Signature> {
        let mut made = clif::Signature::new(self.object.isa.default_call_conv());
        made.params = signature.params.iter().map(abi_param).collect::<Bridged<_>>()?;
        made.returns = signature.results.iter().map(abi_param).collect::<Bridged<_>>()?;
        Ok(made)
    }

    fn import_signature(&mut self, signature: &Signature) -> Bridged<clif::SigRef> {
        let signature = self.signature(signature)?;
        Ok(*self
            .signatures
            .entry(signature)
            .or_insert_with_key(|signature| self.b.import_signature(signature.clone())))
    }

    pub fn declare_signature(&mut self) -> Bridged<()> {
        let signature = &self.module[self.function.signature];
        if signature.named_params.is_some() {
            return unsupported("variadic");
        }
        self.b.func.signature = self.signature(signature)?;
        Ok(())
    }

    pub fn receive_params(&mut self) {
        let params = &self.module[self.function.signature].params;
        for (&value, param) in self.function.params(Block::ENTRY).iter().zip(params) {
            self.receive(value, self.values[&value], param);
        }
    }

    /// Defines a value that has crossed a call, after which an `i1` may have garbage above it.
    fn receive(&mut self, value: Value, received: clif::Value, param: &Param) {
        let is_loose = param.ty == Type::I1 && param.passing == Passing::Direct;
        self.values.insert(value, if is_loose { self.b.ins().band_imm_u(received, 1) } else { received });
    }

    pub fn call(&mut self, block: Block, call: Value) -> Bridged<()> {
        let function = self.function;
        let (signature, operands) = (&self.module[function[call].imm::<SigId>()], function.operands(call));
        if self.module.call_promises(function, call).0.contains(FunctionAttrs::RETURNS_TWICE) {
            return unsupported("with setjmp");
        }
        let floats = signature.params.iter().filter(|param| param.ty.is_float()).count().min(FLOAT_REGISTERS);
        let variadic_floats = signature.named_params.map(|_| floats as u8);
        let args = self.all(&operands[1..])?;
        let made = match (function.as_symbol(operands[0]), variadic_floats) {
            (Some(symbol), _) => {
                let id = self.object.declare(&self.module[symbol].name);
                let id = variadic_floats
                    .map_or(Ok(id), |floats| self.object.variadic_stub(id, floats))
                    .or_else(unsupported)?;
                self.call_directly(id, signature, &args)?
            }
            // Without floats, whatever is in `al` can at worst make the callee save registers that it needn't.
            (None, None | Some(0)) => {
                let (signature, callee) = (self.import_signature(signature)?, self.value(operands[0])?);
                self.b.ins().call_indirect(signature, callee, &args)
            }
            (None, Some(_)) => return unsupported("with an indirect variadic call"),
        };
        let values = function.insts(block).iter().skip_while(|&&value| value != call);
        for ((param, &value), result) in
            signature.results.iter().zip(values).zip(self.b.inst_results(made).to_vec())
        {
            self.receive(value, result, param);
        }
        Ok(())
    }

    fn call_directly(
        &mut self,
        id: FuncId,
        signature: &Signature,
        args: &[clif::Value],
    ) -> Bridged<clif::Inst> {
        let signature = self.import_signature(signature)?;
        let callee = *self.callees.entry((id, signature)).or_insert_with(|| {
            let name = ExternalName::user(self.b.func.declare_imported_user_function(Object::name(id)));
            self.b.import_function(ExtFuncData { name, signature, colocated: true, patchable: false })
        });
        Ok(self.b.ins().call(callee, args))
    }

    /// Calls a routine of the C library or the compiler's run-time library, and gives its result.
    pub fn call_routine(&mut self, routine: Routine, args: &[clif::Value]) -> Bridged<clif::Value> {
        let id = self.object.declare(routine.name());
        let call = self.call_directly(id, &routine.signature(), args)?;
        Ok(self.b.inst_results(call)[0])
    }
}
