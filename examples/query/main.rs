//! Compiles a query over typed columns to a scan loop, and checks it against an interpreter.

mod expr;
mod scan;
#[cfg(test)]
mod tests;

use std::time::Instant;

use windlass::{OptLevel, Result, Type};

use expr::{Column, Expr, Filter, Op, Query};
use scan::Scan;

const TYPES: [Type; 3] = [Type::I32, Type::I64, Type::F64];
const QUANTITY: Expr = Expr::Column(0);
const CUSTOMER: Expr = Expr::Column(1);
const PRICE: Expr = Expr::Column(2);

fn orders(rows: usize) -> [Column; 3] {
    let mut random = fastrand::Rng::with_seed(1);
    [
        Column::I32((0..rows).map(|_| random.i32(1..50)).collect()),
        Column::I64((0..rows).map(|_| random.i64(0..10)).collect()),
        Column::F64((0..rows).map(|_| random.f64() * 100.0).collect()),
    ]
}

/// `select sum((price - 0.5) * quantity + 3) where (quantity < 24 or customer = 7) and not price < 10`
fn revenue() -> Query {
    let sum = PRICE.with(Op::Sub, Expr::Float(0.5)).with(Op::Mul, QUANTITY).with(Op::Add, Expr::Int(3));
    let either = [Filter::Less(QUANTITY, Expr::Int(24)), Filter::Equal(CUSTOMER, Expr::Int(7))];
    let is_dear = Filter::Not(Box::new(Filter::Less(PRICE, Expr::Int(10))));
    Query { sum, filter: Filter::And(Box::new([Filter::Or(Box::new(either)), is_dear])) }
}

fn timed<T>(label: &str, work: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = work();
    println!("{label} took {:.1?}", started.elapsed());
    result
}

fn main() -> Result<()> {
    let rows = 1_000_000;
    let (columns, query) = (orders(rows), revenue());
    let scan = timed("compiling", || Scan::new(&query, &TYPES, OptLevel::O1))?;
    let sum = timed("scanning", || scan.run(&columns, rows))?;
    assert_eq!(sum, timed("interpreting", || query.interpret(&columns, rows)));
    println!("both give {sum:.2} for {rows} rows");
    Ok(())
}
