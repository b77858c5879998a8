//! Growing the graph from some scalars towards their operands.

use smallvec::SmallVec;
use windlass_ir::{Inst, Opcode, Type, TypeRule, Value};

use super::graph::{Kind, Lanes, Node, Owner, Picks};
use super::seeds::Planner;
use crate::prices::{is_lane, is_lanewise};

/// How far a tree goes from its seed. This bounds the recursion.
const MAX_DEPTH: usize = 32;

pub(super) fn vector_of(lane: Type, lanes: usize) -> Type {
    lane.by(lanes as u32).expect("a node has few lanes, and they are scalars")
}

fn is_uniform(lanes: &[Value]) -> bool {
    lanes.iter().all(|&lane| lane == lanes[0])
}

/// Whether an opcode takes two operands of the type that it gives, so that it can alternate with another such.
fn is_binary(op: Opcode) -> bool {
    op.inline_operands() == 2 && op.info().result == TypeRule::First
}

impl Planner<'_> {
    /// The node for a vector of these scalars, which are gathered unless there is a better way.
    pub(super) fn grow(&mut self, lanes: &[Value], depth: usize) -> usize {
        let has_budget = self.spend(lanes.len() + self.graph.nodes.len() / 8);
        if let Some(known) = self.graph.find(lanes) {
            return known;
        }
        let (length, hope, gather) = (self.graph.nodes.len(), self.graph.hope, self.gather(lanes));
        if has_budget
            && depth < MAX_DEPTH
            && !is_uniform(lanes)
            && let Some(packed) = self.pack(lanes, depth)
            && self.graph.hope >= hope - gather.price
        {
            return packed;
        }
        self.graph.truncate(length);
        self.add(gather)
    }

    fn type_of(&self, lanes: &[Value]) -> Type {
        vector_of(self.function.ty(lanes[0]), lanes.len())
    }

    fn gather(&self, lanes: &[Value]) -> Node {
        let (ty, prices) = (self.type_of(lanes), self.prices);
        let variables = lanes.iter().filter(|&&lane| self.function[lane].op != Opcode::Const).count() as u32;
        let constants = if variables < ty.lanes() { prices.access(Opcode::Load, ty) } else { 0 };
        let (kept_as, masking) = match ty.lane() {
            Type::I1 => (ty.with_lane(Type::I32), 2),
            _ => (ty, 1),
        };
        let price = match variables {
            // It takes a register, or a load if they run out.
            _ if self.stretch.home_before_loop(lanes).is_some() => 1,
            0 => constants,
            _ if is_uniform(lanes) => masking * prices.splat(ty),
            // A float is in the first lane already.
            _ => {
                constants
                    + masking
                        * (variables - u32::from(ty.is_float() && constants == 0))
                        * prices.lane_move(ty)
            }
        };
        let at = lanes.iter().filter_map(|&lane| self.stretch.index(lane)).max().map_or(0, |last| last + 1);
        let is_carried = lanes.iter().any(|&lane| self.stretch.is_carried(lane));
        Node { kept_as, at, is_carried, ..Node::new(Kind::Gather, ty, lanes, price) }
    }

    fn pack(&mut self, lanes: &[Value], depth: usize) -> Option<usize> {
        let indices =
            lanes.iter().map(|&lane| self.stretch.index(lane)).collect::<Option<SmallVec<_, 8>>>()?;
        if lanes.iter().all(|&lane| self.function[lane].op == Opcode::Load) {
            return self.load(lanes, depth);
        } else if indices.iter().any(|&index| self.graph.owners[index] != Owner::Nobody) {
            return self.reuse(lanes, &indices);
        }
        let is_first = |&(number, lane): &(usize, &Value)| !lanes[..number].contains(lane);
        let distinct: Lanes = lanes.iter().enumerate().filter(is_first).map(|(_, &lane)| lane).collect();
        if distinct.len() == lanes.len() {
            return self.lanewise(lanes, &indices, depth);
        }
        let source = distinct.len().is_power_of_two().then(|| self.grow(&distinct, depth + 1))?;
        Some(self.shuffle(lanes, &[source], 0))
    }

    /// Takes the lanes from one or two vectors that the graph has already.
    fn reuse(&mut self, lanes: &[Value], indices: &[usize]) -> Option<usize> {
        let mut sources = SmallVec::<usize, 2>::new();
        for &index in indices {
            let Owner::Node(source) = self.graph.owners[index] else { return None };
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        let ty = self.graph.nodes[sources[0]].ty;
        let fits = |&source: &usize| self.graph.nodes[source].ty == ty && !self.graph.nodes[source].is_seed();
        (sources.len() <= 2 && sources.iter().all(fits)).then(|| self.shuffle(lanes, &sources, 0))
    }

    /// Picks the lanes out of one or two nodes of one type, which have them all.
    pub(super) fn shuffle(&mut self, lanes: &[Value], sources: &[usize], saving: i32) -> usize {
        let offered = sources.iter().flat_map(|&source| &self.graph.nodes[source].lanes);
        let pick = |lane| offered.clone().position(|other| other == lane).expect("a source has it") as u8;
        let picks: Picks = lanes.iter().map(pick).collect();
        let (ty, from) = (self.type_of(lanes), self.graph.nodes[sources[0]].kept_as);
        let kept_as = ty.with_lane(from.lane());
        let price = self.prices.shuffle(kept_as, sources.len() as u32 * self.prices.registers(from));
        let node = Node::new(Kind::Shuffle(picks), ty, lanes, price);
        self.add(Node { kept_as, operands: sources.into(), saving, ..node })
    }

    /// Whether a vector form of an instruction is right wherever its operands are there, and in registers.
    fn can_be_a_lane(&self, inst: &Inst) -> bool {
        use Opcode::*;
        let mut types = inst.args().iter().map(|&arg| self.function.ty(arg));
        let suits_masks = match inst.op {
            And | Or | Xor | Zext | Sext => true,
            Select | Trunc => inst.ty != Type::I1,
            _ => types.clone().all(|ty| ty != Type::I1),
        };
        // A scalar may stay beside its lane, and two copies of `freeze` could differ.
        let is_barred = matches!(inst.op, Freeze | Ptradd | Ptrtoint | Inttoptr);
        is_lanewise(inst.op) && inst.is_pure() && !is_barred && suits_masks && types.all(is_lane)
    }

    /// The opcodes of some scalars, if one vector instruction can do their work, or two and a blend.
    fn opcodes(&self, lanes: &[Value]) -> Option<SmallVec<Opcode, 2>> {
        let first = &self.function[lanes[0]];
        let mut opcodes = SmallVec::new();
        for inst in lanes.iter().map(|&lane| &self.function[lane]) {
            let is_like = inst.op == first.op || is_binary(inst.op) && is_binary(first.op);
            if !is_like
                || !self.can_be_a_lane(inst)
                || self.function.ty(inst.arg(0)) != self.function.ty(first.arg(0))
            {
                return None;
            } else if !opcodes.contains(&inst.op) {
                opcodes.push(inst.op);
            }
        }
        (opcodes.len() <= 2).then_some(opcodes)
    }

    fn lanewise(&mut self, lanes: &[Value], indices: &[usize], depth: usize) -> Option<usize> {
        let opcodes = self.opcodes(lanes)?;
        let columns = self.operand_columns(lanes)?;
        indices.iter().for_each(|&index| self.graph.owners[index] = Owner::Unfinished);
        let mut node = Node::new(Kind::Lanewise, self.type_of(lanes), lanes, 0);
        node.operands = columns.iter().map(|column| self.grow(column, depth + 1)).collect();
        // The earlier it is, the more users of its scalars can have them extracted.
        node.at = indices.iter().copied().min().unwrap_or(0);
        node.saving = lanes.iter().map(|&lane| self.scalar_price(lane)).sum();
        self.set_price(&mut node, &opcodes);
        Some(self.add(node))
    }

    fn set_price(&self, node: &mut Node, opcodes: &[Opcode]) {
        let prices = self.prices;
        let [first, last] = [0, node.operands.len() - 1].map(|index| &self.graph.nodes[node.operands[index]]);
        if node.ty.lane() == Type::I1 {
            node.kept_as = first.kept_as.as_int();
        }
        let each = |&op: &Opcode| prices.lanewise(op, node.kept_as, last.kept_as, is_uniform(&last.lanes));
        let blend = if opcodes.len() > 1 { prices.shuffle(node.kept_as, 1) } else { 0 };
        let fitting = if node.operands.len() > 1 { prices.resize(last.kept_as, first.kept_as) } else { 0 };
        node.price = (opcodes.iter().map(each).sum::<u32>() + blend + fitting) as i32;
    }
}
