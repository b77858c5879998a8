//! Saying where the source's variables are.

use super::FunctionBuilder;
use crate::debug::DebugVariable;
use crate::{Assignment, Block, Content, EntityRef, Fragment, Function, Table, Value, Variable};

/// What the builder has been told. Until the function is finished, an assignment comes before the first
/// instruction of its block that isn't older than `before`.
#[derive(Default)]
pub(super) struct Described {
    assignments: Vec<(Block, Assignment)>,
    variables: Table<Variable, Option<DebugVariable>>,
}

impl Described {
    pub(super) fn clear(&mut self) {
        self.assignments.clear();
        self.variables.clear();
    }

    #[inline]
    pub(super) fn variable(&self, variable: Variable) -> Option<DebugVariable> {
        *self.variables.lookup(variable)?
    }

    /// Gives the function the assignments, once its blocks are filled.
    #[inline]
    pub(super) fn finish(&mut self, function: &mut Function) {
        for (block, assignment) in self.assignments.drain(..) {
            let insts = function.insts(block);
            if let Some(&before) = insts.get(insts.partition_point(|&value| value < assignment.before)) {
                function.history_mut().assignments.push(Assignment { before, ..assignment });
            }
        }
    }
}

/// [Debug info](crate::debug). None of this changes the code.
impl FunctionBuilder<'_> {
    /// Says what a variable of the source, or a fragment of one, holds from here on.
    ///
    /// For one that lives in a stack slot, say [`Content::At`] once.
    pub fn assign(&mut self, fragment: impl Into<Fragment>, content: Content) {
        if self.is_terminated() {
            self.misuse("assign", "the block already has its terminator".to_owned());
        }
        let before = Value::new(self.state.function.value_count());
        let assignment = Assignment { before, fragment: fragment.into(), content, loc: self.loc };
        self.state.described.assignments.push((self.current, assignment));
    }

    /// Says which variable of the source one of the builder's is, so that a debugger sees each value that it is given.
    pub fn describe(&mut self, variable: Variable, source: DebugVariable) {
        if self.state.variables.ssa.type_of(variable).is_none() {
            self.misuse("describe", format!("{variable} is from another function"));
            return;
        }
        let variables = &mut self.state.described.variables;
        let count = variables.len().max(variable.index() + 1);
        variables.resize(count, None);
        variables[variable] = Some(source);
    }

    #[inline]
    pub(super) fn note_value(&mut self, variable: Variable, value: Value) {
        if let Some(source) = self.state.described.variable(variable).filter(|_| !self.is_terminated()) {
            self.assign(source, Content::Value(value));
        }
    }
}
