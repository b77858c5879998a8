//! What every ISA makes of its instruction table.

/// Defines an ISA's `Form` and `Op` enums and its `row` look-up, from rows grouped by the form of their operands.
///
/// The module around it supplies the type `Row`, with the methods `sets_flags` and
/// `complete(mnemonic, form)`, and a function `pseudo` that gives the row of a pseudo-instruction.
#[macro_export]
macro_rules! instruction_table {
    ($($form:ident { $($(#[$doc:meta])* $op:ident $mnemonic:literal $row:expr;)* })*) => {
        /// The operands that a row takes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        enum Form {
            $($form,)*
        }

        /// A row of the table.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Op {
            $($($(#[$doc])* $op,)*)*
        }

        impl Op {
            pub const ALL: &[Op] = &[$($(Op::$op,)*)*];

            /// The opcode that this row has in a record.
            #[inline]
            pub const fn code(self) -> u16 {
                $crate::pseudo::COUNT + self as u16
            }

            /// Calls `with` on this row. Each row gets its own copy of the call, in which the row is a constant.
            #[inline(always)]
            pub fn specialise<T>(self, with: impl FnOnce(&'static Row) -> T) -> T {
                match self {
                    $($(Op::$op => with(const { &ROWS[Op::$op.code() as usize] }),)*)*
                }
            }

            /// The row with this opcode, unless it is a shared pseudo-instruction.
            #[inline]
            pub fn of(code: u16) -> Option<Self> {
                match code.wrapping_sub($crate::pseudo::COUNT) {
                    $($(number if number == Op::$op as u16 => Some(Op::$op),)*)*
                    _ => None,
                }
            }
        }

        /// Of the shared pseudo-instructions, a move, a label and data keep the flags.
        const ROWS: &[Row] = &[
            pseudo(),
            pseudo().sets_flags(),
            pseudo().sets_flags(),
            pseudo().sets_flags(),
            pseudo(),
            pseudo().sets_flags(),
            pseudo(),
            $($($row.complete($mnemonic, Form::$form),)*)*
        ];

        /// The row for a record's opcode.
        #[inline]
        pub(crate) fn row(code: u16) -> &'static Row {
            static TABLE: [Row; ROWS.len()] = *ROWS.first_chunk().unwrap();
            &TABLE[usize::from(code)]
        }
    };
}
