use fastrand::Rng;

use super::*;

const INTS: [i64; 9] = [0, 1, -1, 2, 7, -24, i32::MIN as i64, i64::MIN, i64::MAX];
const FLOATS: [f64; 7] = [0.0, -0.0, 1.0, 0.1, -7.0, f64::INFINITY, f64::NAN];

fn pick<T: Copy>(random: &mut Rng, from: &[T]) -> T {
    from[random.usize(..from.len())]
}

fn expr(random: &mut Rng, depth: u32) -> Expr {
    match random.u32(..4 + 2 * depth) {
        0 => Expr::Int(pick(random, &INTS)),
        1 => Expr::Float(pick(random, &FLOATS)),
        2 | 3 => Expr::Column(random.usize(..TYPES.len())),
        _ => {
            expr(random, depth - 1).with(pick(random, &[Op::Add, Op::Sub, Op::Mul]), expr(random, depth - 1))
        }
    }
}

fn filter(random: &mut Rng, depth: u32) -> Filter {
    match random.u32(..if depth == 0 { 2 } else { 5 }) {
        0 => Filter::Less(expr(random, 2), expr(random, 2)),
        1 => Filter::Equal(expr(random, 1), expr(random, 1)),
        2 => Filter::Not(Box::new(filter(random, depth - 1))),
        3 => Filter::And(Box::new([(); 2].map(|()| filter(random, depth - 1)))),
        _ => Filter::Or(Box::new([(); 2].map(|()| filter(random, depth - 1)))),
    }
}

#[test]
fn the_example_runs() -> Result<()> {
    main()
}

#[test]
fn random_queries_agree_with_the_interpreter() -> Result<()> {
    let random = &mut Rng::with_seed(0);
    for _ in 0..500 {
        // With few rows, one NaN doesn't hide the rest.
        let (rows, query) = (random.usize(..8), Query { sum: expr(random, 3), filter: filter(random, 3) });
        let columns = [
            Column::I32((0..rows).map(|_| pick(random, &INTS) as i32).collect()),
            Column::I64((0..rows).map(|_| pick(random, &INTS)).collect()),
            Column::F64((0..rows).map(|_| pick(random, &FLOATS)).collect()),
        ];
        let wanted = query.interpret(&columns, rows);
        for level in [OptLevel::O0, OptLevel::O1, OptLevel::O2] {
            let found = Scan::new(&query, &TYPES, level)?.run(&columns, rows)?;
            assert!(found == wanted || found.is_nan() && wanted.is_nan(), "{found} at {level:?}: {query:?}");
        }
    }
    Ok(())
}

#[test]
fn columns_that_do_not_fit_are_refused() -> Result<()> {
    assert!(Scan::new(&revenue(), &TYPES[..2], OptLevel::O1).is_err());
    let (scan, mut columns) = (Scan::new(&revenue(), &TYPES, OptLevel::O1)?, orders(4));
    assert!(scan.run(&columns, 5).is_err());
    columns.swap(0, 1);
    assert!(scan.run(&columns, 4).is_err());
    Ok(())
}
