//! The instructions that don't work lane by lane: those that move bits between lanes, and masked accesses.

use super::execute::{Registers, check_address};
use super::value::{Lane, Lanes, regroup};
use super::{Interpreter, Stop};
use crate::eval::{self, Outcome};
use crate::{Inst, Mem, Opcode, Reduction, Value};

impl<'m> Interpreter<'m> {
    pub(super) fn rearrange(&self, r: Registers<'_, 'm>, inst: &Inst, operands: &[Value]) -> Lanes {
        let mut lanes: Lanes = self.lanes(r, operands[0]).collect();
        let number = |lane: Lane| lane.get().and_then(|bits| usize::try_from(bits).ok());
        let index = |operand: usize| number(self.get(r, operands[operand]));
        match inst.op {
            Opcode::Vector => operands.iter().map(|&lane| self.get(r, lane)).collect(),
            Opcode::Shuffle => {
                lanes.extend(self.lanes(r, operands[1]));
                operands[2..].iter().map(|&pick| lanes[self.get(r, pick).bits as usize]).collect()
            }
            Opcode::ExtractLane => {
                [*index(1).and_then(|index| lanes.get(index)).unwrap_or(&Lane::POISON)].into()
            }
            Opcode::InsertLane => {
                match index(2).and_then(|index| lanes.get_mut(index)) {
                    Some(lane) => *lane = self.get(r, operands[1]),
                    None => lanes.fill(Lane::POISON),
                }
                lanes
            }
            Opcode::Permute => {
                let otherwise = |index: Lane| if index.poison { Lane::POISON } else { Lane::default() };
                let pick =
                    |index| number(index).and_then(|at| lanes.get(at).copied()).unwrap_or(otherwise(index));
                self.lanes(r, operands[1]).map(pick).collect()
            }
            Opcode::Reduce => {
                let step = Inst::new(inst.imm::<Reduction>().opcode(), inst.ty, &[]).with_flags(inst.flags());
                let combine = |a: Lane, b: Lane| match eval::scalar(&step, inst.ty, &[a.get(), b.get()]) {
                    Outcome::Bits(bits) => Lane { bits, ..Lane::default() },
                    _ => Lane::POISON,
                };
                [Reduction::tree(&mut lanes, combine)].into()
            }
            _ => {
                let from = r.plan.function.ty(operands[0]);
                regroup(&lanes, from.lane_bits(), inst.ty.lane_bits(), inst.ty.lanes())
            }
        }
    }

    pub(super) fn masked_access(
        &mut self,
        r: Registers<'_, 'm>,
        value: Value,
        inst: &Inst,
        operands: &[Value],
    ) -> Result<(), Stop> {
        let (&[ref stored @ .., addresses, mask], function) = (operands, r.plan.function) else {
            return Ok(());
        };
        let ty = stored.first().map_or(inst.ty, |&stored| function.ty(stored));
        for index in 0..ty.lanes() as usize {
            let mut loaded = Lane::default();
            if self.lane(r, mask, index).defined("the mask")? != 0 {
                let address = if function.ty(addresses).is_vector() {
                    self.lane(r, addresses, index)
                } else {
                    let first = self.get(r, addresses);
                    let offset = index as u64 * u64::from(ty.lane().bytes());
                    Lane { bits: first.address().wrapping_add(offset).into(), ..first }
                };
                check_address(address, inst.imm::<Mem>().align())?;
                match stored {
                    &[stored] => self.memory.store_scalar(ty.lane(), address, self.lane(r, stored, index))?,
                    _ => loaded = self.memory.load_scalar(ty.lane(), address)?,
                }
            }
            if stored.is_empty() {
                self.set_lane(r, value, index, loaded);
            }
        }
        Ok(())
    }
}
