//! Flows against a run of every instance, in models that are drawn without any IR.

use std::collections::BTreeMap;

use fastrand::Rng;
use windlass_ir::analysis::Loop;
use windlass_ir::{Mem, Origin, Type};

use super::super::model::{Array, Statement};
use super::*;

/// The values that the one parameter is tried with, and a bound on every counter.
const SIZES: [i128; 3] = [0, 1, 3];
const REACH: i128 = 4;

type Instance = (Site, Vec<i128>);

fn draw_form(rng: &mut Rng, levels: usize, factors: &[i128]) -> Form {
    let constant = Form::from(rng.i128(0..3));
    let add =
        |form: Form, level| form.plus(*rng.choice(factors).unwrap(), &Variable::First(level).into()).unwrap();
    (0..levels).fold(constant, add)
}

/// Adds statements and loops within some loops.
fn draw_block(
    rng: &mut Rng,
    around: &Statement,
    (factors, types): (&[i128], &[Type]),
    all: &mut Vec<Statement>,
) {
    for _ in 0..rng.usize(1..3) {
        let (mut next, level) = (around.clone(), around.loops.len());
        if level == 0 || level < 3 && all.len() < 3 && rng.bool() {
            let (counter, size) = (Form::from(Variable::First(level)), Form::from(Variable::Parameter(0)));
            let last = if rng.bool() { size } else { draw_form(rng, level, &[0, 1]) };
            next.loops.push(Loop::from_u32(all.len() as u32));
            next.domain = next
                .domain
                .with(last.plus(-1, &counter).unwrap())
                .with(-&counter + (REACH - 1))
                .with(counter);
            draw_block(rng, &next, (factors, types), all);
            continue;
        }
        for writes in [false, true] {
            let subscripts =
                vec![draw_form(rng, level, &[0, 0, 1]), draw_form(rng, level, factors).scaled(2).unwrap()];
            let element = Element { array: 0, subscripts, ty: *rng.choice(types).unwrap() };
            next.accesses.push(Access {
                element,
                mem: Mem::PLAIN,
                origin: Origin::default(),
                writes,
                term: 0,
            });
        }
        all.push(next);
    }
}

/// Gives values to the parameter, and to the counters of up to two instances.
fn at(size: i128, first: &[i128], second: &[i128]) -> impl Fn(Variable) -> Form {
    move |variable| match variable {
        Variable::Parameter(_) => size.into(),
        Variable::First(level) => first[level].into(),
        Variable::Second(level) => second[level].into(),
        _ => variable.into(),
    }
}

fn has(sets: &[Set], point: impl Fn(Variable) -> Form) -> bool {
    sets.iter().any(|set| set.mapped(&point).unwrap().has_point(&mut Budget(100_000)).unwrap())
}

/// All instances, in the order in which they run.
fn run(model: &Model, size: i128) -> Vec<Instance> {
    let mut timed = BTreeMap::new();
    for (site, _) in model.sites() {
        let Statement { loops, domain, .. } = &model.statements[site.statement];
        for number in 0..REACH.pow(loops.len() as u32) {
            let point: Vec<_> =
                (0..loops.len() as u32).map(|level| number / REACH.pow(level) % REACH).collect();
            let steps = loops.iter().zip(&point).map(|(this, &count)| (this.as_u32() as usize, count));
            let time: Vec<_> = steps.chain([(site.statement, site.access as i128)]).collect();
            if has(std::slice::from_ref(domain), at(size, &point, &[])) {
                timed.insert(time, (site, point));
            }
        }
    }
    timed.into_values().collect()
}

/// Gives how many times an earlier store of the same place was rightly said not to reach a load.
fn compare(model: &Model, sources: &BTreeMap<Site, Sources>, size: i128) -> usize {
    let (mut stores, mut killed) = (BTreeMap::<_, Vec<Instance>>::new(), 0);
    for (site, point) in run(model, size) {
        let Access { element, writes, .. } = &model.statements[site.statement].accesses[site.access];
        let place = element.mapped(at(size, &point, &[])).unwrap().subscripts;
        let bytes =
            (0..element.ty.bytes()).map(|byte| (place[0].constant, place[1].constant + i128::from(byte)));
        if *writes {
            bytes.for_each(|byte| stores.entry(byte).or_default().push((site, point.clone())));
            continue;
        }
        let histories: Vec<_> = bytes.map(|byte| stores.get(&byte).cloned().unwrap_or_default()).collect();
        let Sources { flows, exposed, is_exact } = &sources[&site];
        let agree = |found, real| assert!(found == real || found && !is_exact, "{site:?} at {point:?}");
        agree(has(exposed, at(size, &[], &point)), histories.iter().any(Vec::is_empty));
        for earlier in histories.iter().flatten() {
            let mut own = flows.iter().filter(|flow| flow.store == earlier.0);
            let is_found = own.any(|flow| has(&flow.pairs, at(size, &earlier.1, &point)));
            agree(is_found, histories.iter().any(|history| history.last() == Some(earlier)));
            killed += usize::from(!is_found);
        }
    }
    killed
}

#[test]
fn each_load_has_the_last_store_before_it_and_no_other() {
    const UNIT: &[i128] = &[0, 0, 1, -1];
    let kinds: [(&[i128], &[Type]); 3] =
        [(UNIT, &[Type::I16]), (&[0, 1, 2, -3], &[Type::I16]), (UNIT, &[Type::I8, Type::I16, Type::I32])];
    let (mut rng, mut killed, mut counts) = (Rng::with_seed(1), 0, [[0; 2]; 3]);
    for kind in (0..60).map(|round| round % kinds.len()) {
        let (loops, trips, domain, accesses, terms, mut statements) = Default::default();
        let outside = Statement { loops, trips, domain, accesses, terms, is_reduction: false };
        draw_block(&mut rng, &outside, kinds[kind], &mut statements);
        let (parameters, hazards, rivals) = Default::default();
        let model = Model { parameters, arrays: vec![Array::scratch(0)], statements, hazards, rivals };
        let loads = model.sites().filter(|it| !it.1.writes);
        let sources: BTreeMap<_, _> =
            loads.map(|(site, _)| (site, model.sources(site, &mut Budget(10_000_000)).unwrap())).collect();
        sources.values().for_each(|it| counts[kind][usize::from(it.is_exact)] += 1);
        killed += SIZES.iter().map(|&size| compare(&model, &sources, size)).sum::<usize>();
    }
    let [unit, strided, _] = counts;
    assert!(killed > 1000 && unit[0] == 0 && strided[1] > 2 * strided[0], "{killed} {counts:?}");
}
