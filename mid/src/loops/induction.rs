//! Works out what leaves a loop from its count, and deletes a loop that nothing then needs.
//!
//! A closed form is used if it is a constant, if it spares the loop a running total, or if the loop goes. Otherwise the
//! value is as cheap to keep. A loop can go only if it is known to end.

use std::fmt;

use windlass_ir::{FunctionAttrs, Value};

use super::editor::Editor;
use super::effects::is_visible;
use super::{Exit, Miss, Shape, Survey, Transform, require};
use crate::scev::{Scev, Sum};

/// What a parameter of an exit comes to.
pub(super) struct ClosedForm {
    pub(super) sum: Sum,
    /// The pointer that it is an offset from.
    pub(super) base: Option<Value>,
    /// What the iterations add to its start.
    change: Sum,
}

impl ClosedForm {
    pub(super) fn of(scev: &mut Scev<'_>, shape: &Shape, exit: &Exit, value: Value) -> Option<Self> {
        let (chain, ty) = (scev.chain(value, shape, None)?, scev.function.ty(value));
        let base = if ty.is_ptr() { Some(scev.base(&chain)?) } else { None };
        let count = scev.exact_count(shape, exit)?;
        let sum = scev.at_iteration(&chain, shape.this, &count)?;
        Some(Self { sum: scev.reduce(&sum, ty.bits()), base, change: &chain - &chain.link(shape.this, 0) })
    }

    /// Has this take the place of the exit's parameter.
    pub(super) fn install(&self, editor: &mut Editor<'_>, exit: &Exit, index: usize) {
        let ty = editor.function.ty(editor.function.params(exit.to)[index]);
        let value = editor.expand(&self.sum, ty, self.base);
        editor.replace_at_exit(exit, index, value);
        editor.place(exit.to, 0);
    }
}

pub(crate) struct ExitValues {
    forms: Vec<(Exit, usize, ClosedForm)>,
    is_dead: bool,
}

fn ends(survey: &mut Survey<'_>, shape: &Shape) -> bool {
    let attrs = survey.aliases.program.module[survey.scev.function.signature].attrs;
    attrs.intersects(FunctionAttrs::MUSTPROGRESS | FunctionAttrs::WILLRETURN)
        || !survey.scev.limits(shape).is_empty()
}

impl Transform for ExitValues {
    const RESHAPES: bool = false;
    const ROUNDS: usize = 4;

    fn plan(survey: &mut Survey<'_>, shape: &Shape) -> Result<Self, Miss> {
        let Scev { function, flow, nest, .. } = survey.scev;
        let (mut forms, mut is_complete) = (Vec::new(), true);
        for exit in &shape.exits {
            for (index, &arg) in exit.arguments(function).iter().enumerate() {
                if flow.loops.contains(shape.this, nest.home(arg)) {
                    let form = ClosedForm::of(&mut survey.scev, shape, exit, arg);
                    is_complete &= form.is_some();
                    forms.extend(form.map(|form| (*exit, index, form)));
                }
            }
        }
        let is_idle = is_complete
            && shape.is_sealed()
            && !shape
                .insts(function, flow)
                .any(|(_, inst)| is_visible(survey.aliases.program, function, inst));
        let is_dead = is_idle && ends(survey, shape);
        forms.retain(|(.., form)| {
            is_dead || form.change.degree(shape.this) > 1 || form.sum.as_constant().is_some()
        });
        let why = is_idle
            .then_some("the loop does nothing, but stays as it may never end; `mustprogress` would tell");
        require(is_dead || !forms.is_empty(), Miss(why))?;
        Ok(Self { forms, is_dead })
    }

    fn apply(self, editor: &mut Editor<'_>, shape: &Shape) {
        // A step that is never taken may be poison. The count has been tested, and a start's poison carries through.
        self.forms.iter().for_each(|(.., form)| editor.distrust(&form.change));
        self.forms.iter().for_each(|(.., form)| editor.trust(&form.sum));
        self.forms.iter().for_each(|(exit, index, form)| form.install(editor, exit, *index));
        if self.is_dead {
            let (exit, args) = (shape.exits[0], editor.arguments(shape.exits[0].edge));
            *editor.function.edge_mut(shape.entry) = editor.edge(exit.to, &args, 0);
        }
    }
}

impl fmt::Display for ExitValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.is_dead, self.forms.len()) {
            (true, 0) => f.write_str("the loop is deleted, as it does nothing"),
            (true, count) => write!(f, "the loop is deleted; values worked out from its count: {count}"),
            (false, count) => write!(f, "values worked out from the loop's count: {count}"),
        }
    }
}
