//! Describes the source to debuggers.

use windlass::debug::{DebugFile, DebugScope, DebugType, DebugVariable};
use windlass::debug::{Encoding, ScopeInfo, TypeInfo, VariableInfo};
use windlass::{Module, Result, Symbol};

use crate::lexer::Token;

/// A module's one file and one type.
#[derive(Clone, Copy)]
pub struct Source {
    file: DebugFile,
    int: DebugType,
}

impl Source {
    pub fn new(module: &mut Module, path: &str) -> Result<Self> {
        let debug = module.debug_mut();
        debug.folder = std::env::current_dir().unwrap_or_default().display().to_string();
        let file = debug.add_file(path)?;
        let int =
            debug.add_type(TypeInfo::Base { name: "int".into(), size: 8, encoding: Encoding::Signed })?;
        Ok(Self { file, int })
    }

    pub fn function(self, module: &mut Module, symbol: Symbol, name: &str, line: u32) -> Result<DebugScope> {
        let info = ScopeInfo::Function { name: name.into(), file: self.file, line, result: Some(self.int) };
        let scope = module.debug_mut().add_scope(info)?;
        module.describe_function(symbol, scope)?;
        Ok(scope)
    }

    pub fn block(self, module: &mut Module, parent: DebugScope) -> Result<DebugScope> {
        module.debug_mut().add_scope(ScopeInfo::Block { parent, file: self.file })
    }

    /// `param` counts from 1, and is 0 for a local.
    pub fn variable(
        self,
        module: &mut Module,
        scope: DebugScope,
        name: Token,
        param: u32,
    ) -> Result<DebugVariable> {
        let (name, line) = (name.text.into(), name.place.line);
        module.debug_mut().add_variable(VariableInfo { name, ty: self.int, scope: Some(scope), line, param })
    }
}
