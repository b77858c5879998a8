#![allow(missing_docs)]
use windlass_ir::*;
#[derive(Default)]
pub struct Optimiser;
pub struct Pipeline;
impl Pipeline {
    pub fn standard() -> Self {
        Self
    }
    pub fn parse(_: &str) -> Result<Self> {
        Ok(Self)
    }
}
impl Optimiser {
    pub fn run(&mut self, _: &Pipeline, _: &Module, _: &mut Function, _: &mut PassTimes) -> Result<()> {
        Ok(())
    }
    pub fn take_output(&mut self) -> String {
        String::new()
    }
}
