//! The verifier.

use crate::{Data, Error, Function, Module, Result, Signature, Symbol, SymbolInfo};

/// Checks function bodies, keeping its memory from one to the next.
#[derive(Default)]
pub struct Verifier {}

impl Verifier {
    /// Checks that `function` is a well-formed body for `symbol`.
    pub fn verify(&mut self, module: &Module, symbol: Symbol, function: &Function) -> Result<()> {
        let info = module.checked(symbol)?;
        if info.signature != Some(function.signature) {
            return Err(Error::invalid("the body's signature isn't the declared one").in_symbol(&info.name));
        }
        Ok(())
    }
}

pub(crate) fn signature(_signature: &Signature) -> Result<()> {
    Ok(())
}

pub(crate) fn declaration(_module: &Module, _info: &SymbolInfo) -> Result<()> {
    Ok(())
}

pub(crate) fn data(_module: &Module, _info: &SymbolInfo, _data: &Data) -> Result<()> {
    Ok(())
}
