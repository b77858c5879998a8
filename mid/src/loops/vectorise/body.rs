//! The part of a loop that is vectorised, and the ways through its blocks.

use rustc_hash::FxHashMap;
use windlass_ir::{Block, Edge, Function, Opcode, Value};

use crate::loops::{Miss, Shape, require};
use crate::prices::{is_lane, is_lanewise};
use crate::scev::Scev;

/// The most instructions, blocks, and cases of a `switch`.
const MAX_SIZE: u32 = 400;
const MAX_BLOCKS: usize = 32;
const MAX_CASES: usize = 8;

/// A set of a loop's blocks, by their places in its order.
pub(super) type Blocks = u32;

pub(super) struct Body<'a> {
    pub(super) function: &'a Function,
    pub(super) shape: &'a Shape,
    pub(super) blocks: &'a [Block],
    /// The blocks that each leads to in the same iteration, itself included.
    reach: Vec<Blocks>,
    places: FxHashMap<Block, usize>,
}

/// Why an instruction can't be done for several iterations at once.
fn objection(function: &Function, value: Value) -> Option<&'static str> {
    use Opcode::*;
    let (inst, operands) = (&function[value], function.operands(value));
    let mut types = operands.iter().map(|&operand| function.ty(operand)).chain([inst.ty]);
    Some(match inst.op {
        Jump | Br | Assume | Prefetch => return None,
        op if op.is_call() => "it makes a call; an opcode, or a callee that can be inlined, would do",
        TrapIf | Guard => {
            "a check in it may fail, and isn't on an affine value that `split-loops` could bound"
        }
        Switch if operands.len() > MAX_CASES + 1 => "a `switch` in it has too many cases",
        Load | Store if !inst.imm::<windlass_ir::Mem>().is_plain() => {
            "an access in it is volatile, atomic or may trap"
        }
        Udiv | Sdiv | Urem | Srem if inst.has_effect() => "a division in it may trap; `notrap` would tell",
        Fptosi | Fptoui if inst.has_effect() => {
            "a conversion in it may trap; `inrange` or a saturating one would do"
        }
        Memcpy | Memmove | Memset => "it copies or fills memory; loads and stores would do",
        op if !is_lanewise(op) && !matches!(op, Load | Store | Switch) => {
            "an instruction in it has no form for lanes"
        }
        _ if types.any(|ty| ty.is_vector()) => "it has vectors already",
        _ if operands
            .iter()
            .chain([&value])
            .map(|&value| function.ty(value))
            .all(|ty| is_lane(ty) || ty.bits() == 0) =>
        {
            return None;
        }
        _ => "it has a type that lanes don't; they are `f32`, `f64`, and integers of 8, 16, 32 or 64 bits",
    })
}

impl<'a> Body<'a> {
    pub(super) fn of(scev: &Scev<'a>, shape: &'a Shape) -> Result<Self, Miss> {
        let (function, blocks) = (scev.function, shape.blocks(scev.flow));
        require(shape.size <= MAX_SIZE && blocks.len() <= MAX_BLOCKS, "it is too large")?;
        let places = blocks.iter().copied().zip(0..).collect();
        let mut body = Self { function, shape, blocks, reach: vec![0; blocks.len()], places };
        for (place, &block) in blocks.iter().enumerate().rev() {
            body.reach[place] =
                body.next(block).fold(1 << place, |reach, (_, next)| reach | body.reach[next]);
        }
        Ok(body)
    }

    /// Goes on only if every instruction and parameter could be a vector.
    pub(super) fn require_lanes(&self) -> Result<(), Miss> {
        let mut insts = self.blocks.iter().flat_map(|&block| self.function.insts(block));
        let objection = insts.find_map(|&value| objection(self.function, value));
        require(objection.is_none(), Miss(objection))?;
        let mut params = self.blocks.iter().flat_map(|&block| self.function.params(block));
        require(
            params.all(|&param| is_lane(self.function.ty(param))),
            "it carries a type that lanes don't have",
        )
    }

    pub(super) fn place(&self, block: Block) -> usize {
        self.places[&block]
    }

    /// Where an edge goes, unless it ends the iteration.
    pub(super) fn target(&self, edge: &Edge) -> Option<usize> {
        self.places.get(&edge.target).copied().filter(|&place| place != 0)
    }

    /// The edges out of a block that stay in the iteration, and where they go.
    fn next(&self, block: Block) -> impl Iterator<Item = (&Edge, usize)> {
        self.function.edges(block).iter().filter_map(|edge| Some((edge, self.target(edge)?)))
    }

    pub(super) fn leads_to(&self, from: usize, to: Blocks) -> bool {
        self.reach[from] & to != 0
    }

    /// Whether every whole iteration runs one of some blocks.
    pub(super) fn always_runs(&self, some: Blocks) -> bool {
        let mut avoiding: Blocks = 1 & !some;
        for (place, &block) in self.blocks.iter().enumerate() {
            if avoiding & 1 << place != 0 {
                avoiding = self.next(block).fold(avoiding, |set, (_, next)| set | 1 << next) & !some;
            }
        }
        avoiding & 1 << self.place(self.shape.latch) == 0
    }
}
