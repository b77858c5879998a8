//! Makes a register out of lanes that lie in other registers, by shuffles of two at a time.
//!
//! Every rearrangement lists the [`Place`] of each lane of its result. A register of 32 bytes is two halves, between
//! which lanes are dear to move. So whole halves are moved first or last, and the rest is done within halves. The
//! steps are chosen so that sibling results, such as the fields of an array of structures, can share them.

use smallvec::SmallVec;
use windlass_ir::{Mem, Opcode, Type, Value};

use super::{LEAST_BYTES, Legaliser, Values, filling};

/// A register and one of its lanes, or nothing for a lane that doesn't matter.
pub(super) type Place = Option<(Value, u32)>;
pub(super) type Places = SmallVec<Place, 16>;

/// How many instructions back a load is looked for, when only half of it is wanted.
const RELOAD_REACH: usize = 64;

/// The registers that places name, in the order of their first lanes.
fn sources(places: &[Place]) -> Values {
    let mut sources = Values::new();
    for &(source, _) in places.iter().flatten() {
        sources.extend(Some(source).filter(|source| !sources.contains(source)));
    }
    sources
}

fn moved(places: &[Place], mut to: impl FnMut(Value, u32) -> (Value, u32)) -> Places {
    places.iter().map(|place| place.map(|(source, lane)| to(source, lane))).collect()
}

impl Legaliser<'_> {
    pub(super) fn places(&mut self, vector: Value) -> Places {
        let (registers, ty) = (self.registers(vector), self.function.ty(vector));
        let each = self.layout(ty).0.lanes();
        let place = |lane: u32| Some((registers[(lane / each) as usize], lane % each));
        (0..ty.lanes())
            .map(|lane| place(lane).filter(|place| self.function[place.0].op != Opcode::Poison))
            .collect()
    }

    pub(super) fn assemble(&mut self, ty: Type, places: &[Place]) -> Value {
        let register = self.layout(ty).0;
        let registers: Values =
            places.chunks(register.lanes() as usize).map(|own| self.fill(register, own)).collect();
        self.join_registers(ty, &registers)
    }

    /// A register whose first lanes are those in `places`.
    pub(super) fn fill(&mut self, ty: Type, places: &[Place]) -> Value {
        let mut places = Places::from(places);
        places.resize(ty.lanes() as usize, None);
        let is_narrow = |source: &Value| self.function.ty(*source).bytes() < ty.bytes();
        if ty.bytes() > LEAST_BYTES && sources(&places).iter().all(is_narrow) {
            let (low, high) = places.split_at(places.len() / 2);
            let [low, high] = [low, high].map(|own| self.fill(filling(ty, LEAST_BYTES), own));
            return self.concat(low, high);
        }
        let places = self.resized(ty, &places);
        let by_halves = if ty.bytes() > LEAST_BYTES { self.by_halves(ty, &places) } else { None };
        by_halves.unwrap_or_else(|| self.merge(ty, &places))
    }

    /// The same places in registers of the size of `ty`.
    pub(super) fn resized(&mut self, ty: Type, places: &[Place]) -> Places {
        let resize = |&place: &Place| {
            let (source, lane) = place?;
            let (own, spare) = (self.function.ty(source), self.poison(self.function.ty(source)));
            let register = match own.bytes().cmp(&ty.bytes()) {
                std::cmp::Ordering::Equal => source,
                std::cmp::Ordering::Greater => self.half_of(source, lane / ty.lanes()),
                std::cmp::Ordering::Less => self.concat(source, spare),
            };
            (self.function[register].op != Opcode::Poison).then_some((register, lane % ty.lanes()))
        };
        places.iter().map(resize).collect()
    }

    /// A wide register from several, unless one shuffle of two will do as well.
    fn by_halves(&mut self, ty: Type, places: &[Place]) -> Option<Value> {
        let (each, count) = (ty.lanes() / 2, sources(places).len());
        let halves = [&places[..each as usize], &places[each as usize..]];
        let side_of = |own: &[Place]| {
            let mut sides = own.iter().flatten().map(|place| place.1 / each);
            sides.next().filter(|&first| sides.all(|side| side == first))
        };
        match halves.map(side_of) {
            _ if count < 2 => None,
            [Some(0), Some(1)] => None,
            // Each half is made where its lanes are, and the other half of that is what a sibling wants.
            [Some(low), Some(high)] => {
                let made =
                    halves.map(|own| self.merge(ty, &moved(own, |source, lane| (source, lane % each))));
                let whole = |(register, side): (Value, u32)| {
                    (0..each).map(move |lane| Some((register, side * each + lane)))
                };
                Some(self.merge(ty, &made.into_iter().zip([low, high]).flat_map(whole).collect::<Places>()))
            }
            _ if count == 2 && ty.lane_bits() >= 32 => None,
            _ => Some(self.in_paired_halves(ty, places)),
        }
    }

    /// Puts the halves that the result's two halves come from side by side.
    fn in_paired_halves(&mut self, ty: Type, places: &[Place]) -> Value {
        let (narrow, each) = (self.resized(filling(ty, LEAST_BYTES), places), ty.lanes() / 2);
        let halves = [&narrow[..each as usize], &narrow[each as usize..]];
        let (wanted, spare) = (halves.map(sources), self.poison(filling(ty, LEAST_BYTES)));
        let pair = |index: usize| {
            let [low, high] = wanted.each_ref().map(|own| own.get(index).copied().unwrap_or(spare));
            self.concat(low, high)
        };
        let pairs: Values = (0..wanted[0].len().max(wanted[1].len())).map(pair).collect();
        let paired =
            |side: usize, source| pairs[wanted[side].iter().position(|&own| own == source).unwrap_or(0)];
        let [low, high] = [0, 1].map(|side| moved(halves[side], |source, lane| (paired(side, source), lane)));
        if low == high {
            return self.merge(ty, &low);
        }
        self.merge(ty, &[low, moved(&high, |source, lane| (source, each + lane))].concat())
    }

    /// A register from others of its type. Places for only half of it hold for both halves alike.
    fn merge(&mut self, ty: Type, places: &[Place]) -> Value {
        let sources = sources(places);
        match sources[..] {
            [] => self.poison(ty),
            [only] => self.shuffle([only; 2], places),
            [first, second] => self.shuffle([first, second], places),
            _ => self
                .interleave(ty, places, &sources)
                .or_else(|| self.blend_first(ty, places))
                .unwrap_or_else(|| {
                    let (some, others) = sources.split_at(sources.len() / 2);
                    let among = |own: &[Value]| {
                        places
                            .iter()
                            .map(|place| place.filter(|place| own.contains(&place.0)))
                            .collect::<Places>()
                    };
                    let parts = [some, others].map(|own| self.merge(ty, &among(own)));
                    let part_of = |(lane, place): (u32, &Place)| {
                        place.map(|place| (parts[usize::from(others.contains(&place.0))], lane))
                    };
                    self.merge(ty, &(0..).zip(places).map(part_of).collect::<Places>())
                }),
        }
    }

    /// If the sources take turns, each giving the same run of lanes, zips the even ones with the odd ones.
    fn interleave(&mut self, ty: Type, places: &[Place], sources: &[Value]) -> Option<Value> {
        let (lanes, count, start) = (places.len() as u32, sources.len() as u32, places[0]?.1);
        let turns = |sources: &[Value], start: u32| -> Places {
            let count = sources.len() as u32;
            (0..lanes).map(|lane| Some((sources[(lane % count) as usize], start + lane / count))).collect()
        };
        let run = lanes / count;
        if !count.is_power_of_two() || !start.is_multiple_of(run) || *turns(sources, start) != *places {
            return None;
        }
        let first = start - start % (2 * run);
        let zipped = [0, 1].map(|odd| {
            let own: Values = sources.iter().copied().skip(odd).step_by(2).collect();
            self.merge(ty, &turns(&own, first))
        });
        Some(self.merge(ty, &turns(&zipped, (start - first) * count / 2)))
    }

    /// If no two sources give the same lane, puts them together where they are, and then shuffles once.
    fn blend_first(&mut self, ty: Type, places: &[Place]) -> Option<Value> {
        let mut staying: Places = smallvec::from_elem(None, places.len());
        for &(source, lane) in places.iter().flatten() {
            staying[lane as usize].get_or_insert((source, lane)).0.eq(&source).then_some(())?;
        }
        let blended = (*staying != *places).then(|| self.merge(ty, &staying))?;
        Some(self.merge(ty, &moved(places, |_, lane| (blended, lane))))
    }

    fn shuffle(&mut self, [first, second]: [Value; 2], places: &[Place]) -> Value {
        let stays = |(lane, place): (u32, &Place)| place.is_none_or(|place| place.1 == lane);
        if first == second && ((0..).zip(places).all(stays) || self.uniform_lane(first).is_some()) {
            return first;
        }
        let (ty, any, mut operands) =
            (self.function.ty(first), self.poison(Type::I32), Values::from([first, second]));
        for start in (0..ty.lanes()).step_by(places.len()) {
            let number =
                |(source, lane): (Value, u32)| start + lane + if source == first { 0 } else { ty.lanes() };
            operands.extend(places.iter().map(|place| {
                place.map_or(any, |place| self.function.constant(Type::I32, number(place).into()))
            }));
        }
        self.issue(Opcode::Shuffle, ty, &operands, 0)
    }

    pub(super) fn concat(&mut self, low: Value, high: Value) -> Value {
        let ty = filling(self.function.ty(low), 2 * LEAST_BYTES);
        match [low, high].map(|half| self.function[half]) {
            [first, _] if low == high && first.op == Opcode::Poison => self.poison(ty),
            [first, second]
                if (first.op, second.op) == (Opcode::LowHalf, Opcode::HighHalf)
                    && first.arg(0) == second.arg(0) =>
            {
                first.arg(0)
            }
            _ => self.issue(Opcode::Concat, ty, &[low, high], 0),
        }
    }

    /// The low (0) or high (1) half of a wide register.
    pub(super) fn half_of(&mut self, register: Value, index: u32) -> Value {
        let (inst, ty) = (self.function[register], filling(self.function.ty(register), LEAST_BYTES));
        let op = [Opcode::LowHalf, Opcode::HighHalf][index as usize];
        match (inst.op, self.function.const_bits(register)) {
            (Opcode::Concat, _) => inst.arg(index as usize),
            (Opcode::Poison, _) => self.poison(ty),
            (_, Some(bits)) => self.function.constant(ty, bits),
            _ => self.once(op, ty, &[register], 0, |this| {
                if this.can_reload(register) {
                    this.load_register(ty, inst.arg(0), index * LEAST_BYTES)
                } else {
                    this.place(windlass_ir::Inst::new(op, ty, &[register]))
                }
            }),
        }
    }

    /// A register whose first lanes are loaded again, if they are a run of a load's.
    pub(super) fn reload(&mut self, ty: Type, places: &[Place]) -> Option<Value> {
        let ((load, first), size) = (places[0]?, ty.lane().bytes());
        let is_run = (first..).zip(places).all(|(lane, &place)| place == Some((load, lane)));
        let extent = (first * size, places.len() as u32 * size);
        (is_run && extent.1.is_power_of_two() && self.can_reload(load))
            .then(|| self.load_part(ty, self.function[load].arg(0), extent, Mem::PLAIN))
    }

    /// Whether a value is a load that would give the same if it were made again now.
    fn can_reload(&self, value: Value) -> bool {
        let recent = self.state.placed.iter().rev().take(RELOAD_REACH);
        let inst = &self.function[value];
        inst.op == Opcode::Load
            && inst.imm::<Mem>().is_plain()
            && recent
                .take_while(|&&placed| !self.function[placed].has_effect())
                .any(|&placed| placed == value)
    }
}
