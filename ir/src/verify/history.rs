//! Checks that every index in a function's history leads somewhere.

use super::ensure;
use crate::{Content, EntityRef, Fragment, Function, History, Module, Origin, Result, Type, Value};

/// `is_defined` says whether a value is a constant or is in a block.
pub(super) fn check(module: &Module, function: &Function, is_defined: impl Fn(Value) -> bool) -> Result<()> {
    let empty = History::default();
    let History { assignments, inlinings, tracked, bindings, homes } = function.history().unwrap_or(&empty);
    let is_variable = |fragment: Fragment| {
        let is_sized =
            fragment.bytes.is_none_or(|(offset, size)| size > 0 && offset.checked_add(size).is_some());
        fragment.variable.index() < module.debug().variables().len() && is_sized
    };
    for assignment in assignments {
        let variable = assignment.fragment.variable;
        ensure!(
            is_variable(assignment.fragment),
            "the debug info has no {variable}, or it has no such bytes"
        );
        let value = assignment.content.value();
        ensure!(
            value.is_none_or(&is_defined),
            "{variable} is given something that isn't a value of this function"
        );
        ensure!(
            !matches!(assignment.content, Content::At(address) if function.ty(address) != Type::PTR),
            "{variable} is said to be at something that isn't a pointer"
        );
    }
    let is_origin = |origin: &Origin| {
        origin.inlining as usize <= inlinings.len() && origin.binding as usize <= bindings.len()
    };
    let is_held = |number: u32, content: Content| {
        (number as usize) < tracked.len() && content.value().is_none_or(|value| function.get(value).is_some())
    };
    ensure!(
        function.origins().iter().all(is_origin)
            && (0..)
                .zip(inlinings)
                .all(|(index, call)| call.at.inlining <= index && module.symbol(call.callee).is_ok())
            && tracked.iter().all(|tracked| is_variable(tracked.fragment) && is_origin(&tracked.at))
            && (0..)
                .zip(bindings)
                .all(|(index, binding)| binding.parent <= index && is_held(binding.tracked, binding.content))
            && homes.iter().all(|home| is_held(home.0, home.1))
            && assignments.iter().all(|assignment| function.get(assignment.before).is_some()),
        "its history refers to something that it doesn't have"
    );
    Ok(())
}
