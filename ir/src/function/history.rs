//! What a function knows of its source: where each instruction came from, and what the source's variables hold there.
//!
//! None of it is an instruction or a use, so it can't change the code. A body is stored with
//! [`Assignment`]s, each pinned to the instruction that it precedes. Passes move and delete instructions,
//! so a compilation first [turns those](Function::track_variables) into a tree of [`Binding`]s. An
//! instruction then names a node, whose path to the root says what every variable held at that point of
//! the source. That stays true wherever the instruction goes.

use super::Function;
use crate::debug::DebugVariable;
use crate::{EntityRef, Symbol, Value};

/// Where an instruction came from, in the front end's own numbering. 0 is nowhere.
///
/// In a function that has [debug info](crate::debug), it is one that [`add_location`](crate::debug::DebugInfo::add_location) gave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SourceLoc(pub u32);

/// All that is known of where an instruction came from. A pass gives a new one the origin of what it replaces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    /// Its location in the function that it was written in.
    pub loc: SourceLoc,
    /// The [`InlinedCall`] that brought it here, counted from 1.
    pub inlining: u32,
    /// The last [`Binding`] before it, counted from 1.
    pub binding: u32,
}

/// A call that has been replaced by its callee's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InlinedCall {
    /// The function that was called.
    pub callee: Symbol,
    /// Where the call was.
    pub at: Origin,
}

/// What a variable of the source holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Content {
    /// Something that isn't known.
    Unknown,
    /// These bits.
    Constant(u64),
    /// This value.
    Value(Value),
    /// Whatever is in memory at this address. For a stack slot's own address, that holds throughout the function.
    At(Value),
}

impl Content {
    /// The value that it refers to.
    pub fn value(self) -> Option<Value> {
        if let Self::Value(value) | Self::At(value) = self { Some(value) } else { None }
    }

    fn with_value(self, value: Value) -> Self {
        match self {
            _ if value == Value::NONE => Self::Unknown,
            Self::At(_) => Self::At(value),
            _ => Self::Value(value),
        }
    }
}

/// A variable of the source, or some of its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fragment {
    /// The variable.
    pub variable: DebugVariable,
    /// The offset and the number of the bytes, unless they are all meant.
    pub bytes: Option<(u32, u32)>,
}

impl From<DebugVariable> for Fragment {
    fn from(variable: DebugVariable) -> Self {
        Self { variable, bytes: None }
    }
}

/// The front end's word that a variable holds something from here on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Assignment {
    /// The instruction that it comes before.
    pub before: Value,
    /// What is assigned to.
    pub fragment: Fragment,
    /// What that then holds.
    pub content: Content,
    /// Where, which tells apart the copies of a variable that the front end has inlined.
    pub loc: SourceLoc,
}

/// One copy of a variable's fragment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tracked {
    /// The fragment.
    pub fragment: Fragment,
    /// Some place in the copy of its function that it belongs to.
    pub at: Origin,
}

/// A change to one variable. Other bindings are counted from 1 here, so that 0 is none.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Binding {
    /// The binding before this one.
    pub parent: u32,
    /// The variable, as an index into [`History::tracked`].
    pub tracked: u32,
    /// What it now holds.
    pub content: Content,
}

/// What [`Origin`]s refer to.
#[derive(Clone, Debug, Default, Hash)]
pub struct History {
    /// What the front end said, in the order of each block. A compilation empties it.
    pub assignments: Vec<Assignment>,
    /// The calls that have been inlined, each after the one that it is in.
    pub inlinings: Vec<InlinedCall>,
    /// The variables that bindings and homes are about.
    pub tracked: Vec<Tracked>,
    /// The tree of bindings, each after its parent.
    pub bindings: Vec<Binding>,
    /// The variables that live in a stack slot, for as long as that is there.
    pub homes: Vec<(u32, Content)>,
}

impl History {
    fn contents(&mut self) -> impl Iterator<Item = &mut Content> {
        let assigned = self.assignments.iter_mut().map(|assignment| &mut assignment.content);
        let bound = self.bindings.iter_mut().map(|binding| &mut binding.content);
        assigned.chain(bound).chain(self.homes.iter_mut().map(|home| &mut home.1))
    }

    /// Takes contents from the values of `old` to those of another function, in which `new` gives each or [`Value::NONE`].
    pub(super) fn carry(&mut self, old: &Function, new: impl Fn(Value) -> Value) {
        for content in self.contents() {
            *content = match *content {
                Content::Value(value) if let Some(Ok(bits)) = old.const_bits(value).map(u64::try_from) => {
                    Content::Constant(bits)
                }
                other => other.value().map_or(other, |value| other.with_value(new(value))),
            };
        }
        self.assignments.iter_mut().for_each(|assignment| assignment.before = new(assignment.before));
        self.assignments.retain(|assignment| assignment.before != Value::NONE);
    }
}

/// Origins.
impl Function {
    /// Where an instruction came from.
    #[inline]
    pub fn loc(&self, value: Value) -> SourceLoc {
        self.origin(value).loc
    }

    /// Records where an instruction came from.
    #[inline]
    pub fn set_loc(&mut self, value: Value, loc: SourceLoc) {
        self.set_origin(value, Origin { loc, ..Origin::default() });
    }

    /// The same, with what inlining and debug info add.
    #[inline]
    pub fn origin(&self, value: Value) -> Origin {
        self.origins.lookup(value).copied().unwrap_or_default()
    }

    /// Records that.
    #[inline]
    pub fn set_origin(&mut self, value: Value, origin: Origin) {
        if value.index() >= self.origins.len() {
            if origin == Origin::default() {
                return;
            }
            self.origins.resize(value.index() + 1, Origin::default());
        }
        self.origins[value] = origin;
    }

    /// The origin of each value, up to the last that has one.
    #[inline]
    pub fn origins(&self) -> &[Origin] {
        &self.origins
    }

    /// What the origins refer to, if there is anything.
    #[inline]
    pub fn history(&self) -> Option<&History> {
        self.history.as_deref()
    }

    /// The same, to add to.
    pub fn history_mut(&mut self) -> &mut History {
        self.history.get_or_insert_default()
    }

    /// Tells the source's variables that values have been replaced. [`Value::NONE`] leaves one as it is.
    #[inline]
    pub fn replace_in_history(&mut self, mut replacement: impl FnMut(Value) -> Option<Value>) {
        for content in self.history.iter_mut().flat_map(|history| history.contents()) {
            if let Some(new) = content.value().and_then(&mut replacement).filter(|&new| new != Value::NONE) {
                *content = content.with_value(new);
            }
        }
    }

    /// Takes on the history of a function that is inlined for a call at `at`, given the `copy` of each of its
    /// values, or [`Value::NONE`]. Gives what becomes of its origins.
    pub fn adopt_history(
        &mut self,
        (symbol, callee): (Symbol, &Self),
        at: Origin,
        copy: &dyn Fn(Value) -> Value,
    ) -> impl Fn(Origin) -> Origin + use<> {
        let mut adopted = callee.history().cloned().unwrap_or_default();
        adopted.carry(callee, copy);
        let own = self.history_mut();
        own.inlinings.push(InlinedCall { callee: symbol, at });
        let [inlinings, tracked, bindings] =
            [own.inlinings.len(), own.tracked.len(), own.bindings.len()].map(|count| count as u32);
        let binding = move |old: u32| if old == 0 { at.binding } else { bindings + old };
        let origin = move |old: Origin| Origin {
            loc: old.loc,
            inlining: inlinings + old.inlining,
            binding: binding(old.binding),
        };
        own.inlinings
            .extend(adopted.inlinings.iter().map(|call| InlinedCall { at: origin(call.at), ..*call }));
        own.tracked.extend(adopted.tracked.iter().map(|old| Tracked { at: origin(old.at), ..*old }));
        own.homes.extend(adopted.homes.iter().map(|&(old, content)| (tracked + old, content)));
        own.bindings.extend(adopted.bindings.iter().map(|old| Binding {
            parent: binding(old.parent),
            tracked: tracked + old.tracked,
            content: old.content,
        }));
        origin
    }
}
