// The instruction table: a row for each instruction, under the form of its operands.
// `table.rs` says what the forms and the words of a row mean.
rows! {
    Load {
        Mov "mov#" int(0x8b).or_bytes().mirrored().folds();
        Movzx8 "movzb#" int(0xb6).map(Map::M0f).source(1).folds();
        Movzx16 "movzw#" int(0xb7).map(Map::M0f).source(2).folds();
        Movsx8 "movsb#" int(0xbe).map(Map::M0f).source(1).folds();
        Movsx16 "movsw#" int(0xbf).map(Map::M0f).source(2).folds();
        Movsx32 "movslq" int(0x63).only(8).source(4).folds();
        Lea "lea#" int(0x8d).memory();
        Bsf "bsf#" int(0xbc).map(Map::M0f).sets_flags();
        Bsr "bsr#" int(0xbd).map(Map::M0f).sets_flags();
        Tzcnt "tzcnt#" int(0xbc).map(Map::M0f).prefix(0xf3).sets_flags().needs(Features::BMI1);
        Lzcnt "lzcnt#" int(0xbd).map(Map::M0f).prefix(0xf3).sets_flags().needs(Features::LZCNT);
        Popcnt "popcnt#" int(0xb8).map(Map::M0f).prefix(0xf3).sets_flags();
        FloatToInt32 "cvttss2si" sse(0xf3, 0x2c).wide_by_size().source(4).floats(0b100);
        FloatToInt64 "cvttsd2si" sse(0xf2, 0x2c).wide_by_size().source(8).floats(0b100);
        BitsOfFloat "movd|movq" sse(0x66, 0x7e).wide_by_size().reversed().register().floats(0b100);
    }
    LoadImm {
        ImulImm "imul#" int(0x69).imm(Imm::Shortest).sets_flags().folds();
        Rorx "rorx#" bmi(0xf2, Map::M0f3a, 0xf0).imm(Imm::Byte).folds().needs(Features::BMI2);
    }
    Immediate {
        MovImm "mov#" int(0xb8).only(4).in_opcode(0).imm(Imm::Full);
        /// The immediate is sign-extended from 32 bits.
        MovSigned "mov#" int(0xc7).only(8).digit(0).rm_in(0).imm(Imm::Full);
        /// The high half of the immediate is in the last slot.
        MovAbs "movabs#" int(0xb8).only(8).in_opcode(0).imm(Imm::Quad);
    }
    Binary {
        Add "add#" alu(0).commutes();
        Or "or#" alu(1).commutes();
        Adc "adc#" alu(2).reads_flags();
        Sbb "sbb#" alu(3).reads_flags();
        And "and#" alu(4).commutes();
        Sub "sub#" alu(5);
        Xor "xor#" alu(6).commutes();
        Imul "imul#" int(0xaf).map(Map::M0f).sets_flags().commutes().folds();
        Cmov "cmov*#" int(0x40).map(Map::M0f).conditional().folds();
        Xchg "xchg#" int(0x87).or_bytes().stores();
        Xadd "xadd#" int(0xc1).map(Map::M0f).or_bytes().stores().locked().sets_flags();
        /// An `add` whose flags nothing reads, so that it can be a `lea` into another register.
        Sum "" pseudo().sets_flags().commutes().folds();
    }
    Untied {
        Andn "andn#" bmi(0, Map::M0f38, 0xf2).extra(1).sets_flags().folds().needs(Features::BMI1);
        Shlx "shlx#" bmi(0x66, Map::M0f38, 0xf7).extra_last(1).folds().needs(Features::BMI2);
        Shrx "shrx#" bmi(0xf2, Map::M0f38, 0xf7).extra_last(1).folds().needs(Features::BMI2);
        Sarx "sarx#" bmi(0xf3, Map::M0f38, 0xf7).extra_last(1).folds().needs(Features::BMI2);
    }
    Modify {
        AddImm "add#" alu_imm(0);
        OrImm "or#" alu_imm(1);
        AdcImm "adc#" alu_imm(2).reads_flags();
        AndImm "and#" alu_imm(4);
        SubImm "sub#" alu_imm(5);
        XorImm "xor#" alu_imm(6);
        RolImm "rol#" shift(0xc1, 0).imm(Imm::Byte);
        RorImm "ror#" shift(0xc1, 1).imm(Imm::Byte);
        ShlImm "shl#" shift(0xc1, 4).imm(Imm::Byte);
        ShrImm "shr#" shift(0xc1, 5).imm(Imm::Byte);
        SarImm "sar#" shift(0xc1, 7).imm(Imm::Byte);
        StoreImm "mov#" int(0xc7).or_bytes().memory().digit(0).imm(Imm::Full);
        Not "not#" int(0xf7).or_bytes().digit(2);
        Neg "neg#" int(0xf7).or_bytes().digit(3).sets_flags();
        Bswap "bswap#" int(0xc8).map(Map::M0f).in_opcode(2);
        /// Writes the low byte, and keeps the rest.
        Set "set*" bare(0x90).map(Map::M0f).digit(0).source(1).conditional();
        /// As `Sum`, with an immediate.
        SumImm "" pseudo().sets_flags();
        /// Takes as many bytes from the stack as its operand says, and gives their address.
        Alloca "" pseudo().sets_flags();
    }
    ShiftByCl {
        RolCl "rol#" shift(0xd3, 0);
        RorCl "ror#" shift(0xd3, 1);
        ShlCl "shl#" shift(0xd3, 4);
        ShrCl "shr#" shift(0xd3, 5);
        SarCl "sar#" shift(0xd3, 7);
    }
    Store {
        MovStore "mov#" int(0x89).or_bytes().reg_in(1).stores();
        AddStore "add#" alu_store(0);
        OrStore "or#" alu_store(1);
        AndStore "and#" alu_store(4);
        SubStore "sub#" alu_store(5);
        XorStore "xor#" alu_store(6);
        StoreScalar "movs?" scalar(0x11).reg_in(1).stores();
        StoreVector "movups" packed(0x11).reg_in(1).stores();
    }
    Compare {
        Cmp "cmp#" alu(7).reg_in(1);
        Test "test#" int(0x85).or_bytes().reg_in(1).rm_first().sets_flags().commutes().folds();
        Ucomi "ucomis?" scalar(0x2e).compares().reg_in(1).sets_flags().folds();
    }
    CompareImm {
        CmpImm "cmp#" alu_imm(7).folds();
        TestImm "test#" int(0xf7).or_bytes().digit(0).imm(Imm::Full).accumulator(0xa9).sets_flags().folds();
    }
    MultiplyHigh {
        MulHigh "mul#" int(0xf7).digit(4).sets_flags().folds();
        ImulHigh "imul#" int(0xf7).digit(5).sets_flags().folds();
    }
    Divide {
        Udiv "div#" int(0xf7).digit(6).register().sets_flags().result_in(RAX, RDX);
        Urem "div#" int(0xf7).digit(6).register().sets_flags().result_in(RDX, RAX);
        Sdiv "idiv#" int(0xf7).digit(7).register().sets_flags().result_in(RAX, RDX);
        Srem "idiv#" int(0xf7).digit(7).register().sets_flags().result_in(RDX, RAX);
    }
    SignFill {
        Cqo "cltd|cqto" int(0x99).no_operands();
    }
    CompareExchange {
        Cmpxchg "cmpxchg#" int(0xb1).map(Map::M0f).or_bytes().reg_in(1).stores().locked().unindexed().sets_flags();
    }
    FloatLoad {
        LoadScalar "movs?" scalar(0x10).memory();
        LoadVector "movups" packed(0x10).memory();
        Movaps "movaps" packed(0x28).register();
        FloatOfBits "movd|movq" sse(0x66, 0x6e).wide_by_size().floats(0b001).register();
        Sqrt "sqrts?" scalar(0x51).merging();
        Widen "cvtss2sd" sse(0xf3, 0x5a).source(4).merging();
        Narrow "cvtsd2ss" sse(0xf2, 0x5a).source(8).merging();
        IntToFloat32 "cvtsi2ss#" sse(0xf3, 0x2a).wide_by_size().floats(0b001).merging();
        IntToFloat64 "cvtsi2sd#" sse(0xf2, 0x2a).wide_by_size().floats(0b001).merging();
        Round32 "roundss" sse(0x66, 0x0a).map(Map::M0f3a).source(4).imm(Imm::Aux).merging();
        Round64 "roundsd" sse(0x66, 0x0b).map(Map::M0f3a).source(8).imm(Imm::Aux).merging();
        HalfToSingle "cvtph2ps" half(Map::M0f38, 0x13);
        SingleToHalf "cvtps2ph" half(Map::M0f3a, 0x1d).reversed().imm(Imm::Aux);
        /// Clears a register.
        FloatZero "" pseudo();
    }
    FloatBinary {
        Fadd "adds?" scalar(0x58).extra(1).commutes().folds();
        Fmul "muls?" scalar(0x59).extra(1).commutes().folds();
        Fsub "subs?" scalar(0x5c).extra(1).folds();
        Fmin "mins?" scalar(0x5d).extra(1).folds();
        Fdiv "divs?" scalar(0x5e).extra(1).folds();
        Fmax "maxs?" scalar(0x5f).extra(1).folds();
        Fmask "cmps?" scalar(0xc2).extra(1).imm(Imm::Aux).folds();
        Andps "andps" packed(0x54).extra(1).commutes();
        Andnps "andnps" packed(0x55).extra(1);
        Orps "orps" packed(0x56).extra(1).commutes();
        Xorps "xorps" packed(0x57).extra(1).commutes();
        /// As `cmov`, by a branch round a move.
        FloatPick "" pseudo().reads_flags();
    }
    FusedMultiply {
        Fmadd "fmadd213s?" bmi(0x66, Map::M0f38, 0xa9).floats(0b111).extra(1).register().needs(Features::FMA);
    }
    Operate {
        Push "pushq" bare(0x50).in_opcode(2).source(8);
        Pop "popq" bare(0x58).in_opcode(2).source(8);
        CallIndirect "callq *" bare(0xff).digit(2).source(8);
        JumpIndirect "jmpq *" bare(0xff).digit(4).source(8);
        Prefetch "prefetcht0" bare(0x18).map(Map::M0f).digit(1).memory();
        Cmpxchg16 "cmpxchg16b" int(0xc7).map(Map::M0f).only(8).digit(1).memory().locked().sets_flags();
        Fld32 "flds" x87(0xd9, 0);
        Fld64 "fldl" x87(0xdd, 0);
        Fld80 "fldt" x87(0xdb, 5);
        Fild64 "fildll" x87(0xdf, 5);
        Fstp32 "fstps" x87(0xd9, 3);
        Fstp64 "fstpl" x87(0xdd, 3);
        Fstp80 "fstpt" x87(0xdb, 7);
        Fisttp64 "fisttpll" x87(0xdd, 1);
    }
    Bare {
        Ret "retq" literal(&[0xc3]);
        Ud2 "ud2" literal(&[0x0f, 0x0b]);
        Mfence "mfence" literal(&[0x0f, 0xae, 0xf0]);
        Faddp "faddp %st, %st(1)" literal(&[0xde, 0xc1]);
        Fmulp "fmulp %st, %st(1)" literal(&[0xde, 0xc9]);
        /// The syntax has these two the wrong way round: they take the top from, or into, the one below.
        Fsubp "fsubrp %st, %st(1)" literal(&[0xde, 0xe9]);
        Fdivp "fdivrp %st, %st(1)" literal(&[0xde, 0xf9]);
        Fsqrt "fsqrt" literal(&[0xd9, 0xfa]);
        Fucomip "fucomip %st(1), %st" literal(&[0xdf, 0xe9]).sets_flags();
        Fdrop "fstp %st(0)" literal(&[0xdd, 0xd8]);
        Call "callq ~" literal(&[0xe8]).then(FixupKind::Call32);
        TailCall "jmp ~" literal(&[0xe9]).then(FixupKind::Call32);
        /// `jmpq *%r11` with REX.W, by which Windows knows the end of an epilogue. Assemblers spell that differently.
        TailCallIndirect ".byte 0x49, 0xff, 0xe3" literal(&[0x49, 0xff, 0xe3]);
        Nop "nop" literal(&[0x90]);
        /// Relaxation encodes these two.
        Jump "jmp ~" literal(&[]);
        JumpIf "j* ~" literal(&[]).conditional();
    }
    // Each system's sequence for thread-local data. Linkers know these byte for byte.
    ThreadLocal {
        ElfDescriptor ".byte 0x66\n\tleaq ~@TLSGD(%rip), %rdi" literal(&[0x66, 0x48, 0x8d, 0x3d]).then(DESCRIPTOR);
        ElfLookUp ".byte 0x66, 0x66, 0x48\n\tcallq ~" literal(&[0x66, 0x66, 0x48, 0xe8]).then(FixupKind::Call32);
        MachDescriptor "movq ~@TLVP(%rip), %rdi" literal(&[0x48, 0x8b, 0x3d]).then(DESCRIPTOR);
        CoffBlocks "movq %gs:88, %rcx" literal(&[0x65, 0x48, 0x8b, 0x0c, 0x25, 0x58, 0, 0, 0]);
        CoffOffset "leaq ~@SECREL32(%rax), %rax" literal(&[0x48, 0x8d, 0x80]).then(SECTION_OFFSET);
    }
}
