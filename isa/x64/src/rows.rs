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
        Bsf "bsf#" int(0xbc).map(Map::M0f).sets_flags().takes(3);
        Bsr "bsr#" int(0xbd).map(Map::M0f).sets_flags().takes(3);
        Tzcnt "tzcnt#" int(0xbc).map(Map::M0f).prefix(0xf3).sets_flags().needs(Features::BMI1);
        Lzcnt "lzcnt#" int(0xbd).map(Map::M0f).prefix(0xf3).sets_flags().needs(Features::LZCNT);
        Popcnt "popcnt#" int(0xb8).map(Map::M0f).prefix(0xf3).sets_flags();
        Blsr "blsr#" bmi(0, Map::M0f38, 0xf3).digit(1).extra(0).sets_flags().folds().needs(Features::BMI1);
        Blsi "blsi#" bmi(0, Map::M0f38, 0xf3).digit(3).extra(0).sets_flags().folds().needs(Features::BMI1);
        FloatToInt32 "cvttss2si" sse(0xf3, 0x2c).wide_by_size().source(4).floats(0b100).takes(4);
        FloatToInt64 "cvttsd2si" sse(0xf2, 0x2c).wide_by_size().source(8).floats(0b100).takes(4);
        BitsOfFloat "movd|movq" sse(0x66, 0x7e).wide_by_size().reversed().register().floats(0b100).takes(3);
    }
    LoadImm {
        ImulImm "imul#" int(0x69).imm(Imm::Shortest).sets_flags().folds().takes(3);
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
        Imul "imul#" int(0xaf).map(Map::M0f).sets_flags().commutes().folds().takes(3);
        Cmov "cmov*#" int(0x40).map(Map::M0f).conditional().folds();
        Xchg "xchg#" int(0x87).or_bytes().stores();
        Xadd "xadd#" int(0xc1).map(Map::M0f).or_bytes().stores().locked().sets_flags();
        /// An `add` whose flags nothing reads, so that it can be a `lea` into another register.
        Sum "" pseudo().sets_flags().commutes().folds();
    }
    Untied {
        Andn "andn#" bmi(0, Map::M0f38, 0xf2).extra(1).sets_flags().folds().needs(Features::BMI1);
        Shlx "shlx#" bmi(0x66, Map::M0f38, 0xf7).extra_last(1).folds().needs(Features::BMI2);
        Bzhi "bzhi#" bmi(0, Map::M0f38, 0xf5).extra_last(1).sets_flags().folds().needs(Features::BMI2);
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
        Inc "inc#" int(0xff).or_bytes().digit(0).sets_flags();
        Dec "dec#" int(0xff).or_bytes().digit(1).sets_flags();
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
        /// Sets only the carry flag, to the bit that its first operand numbers.
        BitTest "bt#" int(0xa3).map(Map::M0f).reg_in(1).rm_first().register().sets_flags();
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
    MultiplyFromRdx {
        /// Both halves go to the one result, where the high one wins.
        Mulx "mulx#" bmi(0xf2, Map::M0f38, 0xf6).extra(0).only(8).folds().needs(Features::BMI2);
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
        FloatOfBits "movd|movq" sse(0x66, 0x6e).wide_by_size().floats(0b001).register().takes(3);
        Sqrt "sqrts?" scalar(0x51).merging().takes(18);
        Widen "cvtss2sd" sse(0xf3, 0x5a).source(4).merging().takes(3);
        Narrow "cvtsd2ss" sse(0xf2, 0x5a).source(8).merging().takes(3);
        IntToFloat32 "cvtsi2ss#" sse(0xf3, 0x2a).wide_by_size().floats(0b001).merging().takes(4);
        IntToFloat64 "cvtsi2sd#" sse(0xf2, 0x2a).wide_by_size().floats(0b001).merging().takes(4);
        Round32 "roundss" sse(0x66, 0x0a).map(Map::M0f3a).source(4).imm(Imm::Aux).merging().takes(4);
        Round64 "roundsd" sse(0x66, 0x0b).map(Map::M0f3a).source(8).imm(Imm::Aux).merging().takes(4);
        HalfToSingle "cvtph2ps" half(Map::M0f38, 0x13);
        SingleToHalf "cvtps2ph" half(Map::M0f3a, 0x1d).reversed().imm(Imm::Aux);
        /// Clears a register.
        FloatZero "" pseudo();
    }
    FloatBinary {
        Fadd "adds?" scalar(0x58).extra(1).commutes().folds().takes(3);
        Fmul "muls?" scalar(0x59).extra(1).commutes().folds().takes(3);
        Fsub "subs?" scalar(0x5c).extra(1).folds().takes(3);
        Fmin "mins?" scalar(0x5d).extra(1).folds();
        Fdiv "divs?" scalar(0x5e).extra(1).folds().takes(13);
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
    Lanes {
        Paddb "paddb" lanes(0xfc).commutes();
        Paddw "paddw" lanes(0xfd).commutes();
        Paddd "paddd" lanes(0xfe).commutes();
        Paddq "paddq" lanes(0xd4).commutes();
        Paddsb "paddsb" lanes(0xec).commutes();
        Paddsw "paddsw" lanes(0xed).commutes();
        Paddusb "paddusb" lanes(0xdc).commutes();
        Paddusw "paddusw" lanes(0xdd).commutes();
        Psubb "psubb" lanes(0xf8);
        Psubw "psubw" lanes(0xf9);
        Psubd "psubd" lanes(0xfa);
        Psubq "psubq" lanes(0xfb);
        Psubsb "psubsb" lanes(0xe8);
        Psubsw "psubsw" lanes(0xe9);
        Psubusb "psubusb" lanes(0xd8);
        Psubusw "psubusw" lanes(0xd9);
        Pmullw "pmullw" lanes(0xd5).commutes().takes(3);
        Pmulld "pmulld" lanes38(0x40).commutes().takes(4);
        Pmulhw "pmulhw" lanes(0xe5).commutes().takes(3);
        Pmulhuw "pmulhuw" lanes(0xe4).commutes().takes(3);
        Pmuldq "pmuldq" lanes38(0x28).commutes().takes(3);
        Pmuludq "pmuludq" lanes(0xf4).commutes().takes(3);
        Pmaddwd "pmaddwd" lanes(0xf5).commutes().takes(3);
        Psadbw "psadbw" lanes(0xf6).commutes();
        Pavgb "pavgb" lanes(0xe0).commutes();
        Pavgw "pavgw" lanes(0xe3).commutes();
        Pand "pand" lanes(0xdb).commutes();
        Por "por" lanes(0xeb).commutes();
        Pxor "pxor" lanes(0xef).commutes();
        Pandn "pandn" lanes(0xdf);
        Pminsb "pminsb" lanes38(0x38).commutes();
        Pminsw "pminsw" lanes(0xea).commutes();
        Pminsd "pminsd" lanes38(0x39).commutes();
        Pminub "pminub" lanes(0xda).commutes();
        Pminuw "pminuw" lanes38(0x3a).commutes();
        Pminud "pminud" lanes38(0x3b).commutes();
        Pmaxsb "pmaxsb" lanes38(0x3c).commutes();
        Pmaxsw "pmaxsw" lanes(0xee).commutes();
        Pmaxsd "pmaxsd" lanes38(0x3d).commutes();
        Pmaxub "pmaxub" lanes(0xde).commutes();
        Pmaxuw "pmaxuw" lanes38(0x3e).commutes();
        Pmaxud "pmaxud" lanes38(0x3f).commutes();
        Pcmpeqb "pcmpeqb" lanes(0x74).commutes();
        Pcmpeqw "pcmpeqw" lanes(0x75).commutes();
        Pcmpeqd "pcmpeqd" lanes(0x76).commutes();
        Pcmpeqq "pcmpeqq" lanes38(0x29).commutes();
        Pcmpgtb "pcmpgtb" lanes(0x64);
        Pcmpgtw "pcmpgtw" lanes(0x65);
        Pcmpgtd "pcmpgtd" lanes(0x66);
        Pcmpgtq "pcmpgtq" lanes38(0x37);
        Packsswb "packsswb" lanes(0x63);
        Packssdw "packssdw" lanes(0x6b);
        Packuswb "packuswb" lanes(0x67);
        Packusdw "packusdw" lanes38(0x2b);
        Punpcklbw "punpcklbw" lanes(0x60);
        Punpcklwd "punpcklwd" lanes(0x61);
        Punpckldq "punpckldq" lanes(0x62);
        Punpcklqdq "punpcklqdq" lanes(0x6c);
        Punpckhbw "punpckhbw" lanes(0x68);
        Punpckhwd "punpckhwd" lanes(0x69);
        Punpckhdq "punpckhdq" lanes(0x6a);
        Punpckhqdq "punpckhqdq" lanes(0x6d);
        Pshufb "pshufb" lanes38(0x00);
        Palignr "palignr" lanes3a(0x0f);
        Pblendw "pblendw" lanes3a(0x0e);
        Blendps "blendps" lanes3a(0x0c);
        Shufps "shufps" singles(0xc6).imm(Imm::Aux);
        Psllw "psllw" lanes(0xf1).half_source().never_folds();
        Pslld "pslld" lanes(0xf2).half_source().never_folds();
        Psllq "psllq" lanes(0xf3).half_source().never_folds();
        Psrlw "psrlw" lanes(0xd1).half_source().never_folds();
        Psrld "psrld" lanes(0xd2).half_source().never_folds();
        Psrlq "psrlq" lanes(0xd3).half_source().never_folds();
        Psraw "psraw" lanes(0xe1).half_source().never_folds();
        Psrad "psrad" lanes(0xe2).half_source().never_folds();
        Psllvd "psllvd" lanes38(0x47).avx2();
        Psllvq "psllvq" lanes38(0x47).wide().avx2();
        Psrlvd "psrlvd" lanes38(0x45).avx2();
        Psrlvq "psrlvq" lanes38(0x45).wide().avx2();
        Psravd "psravd" lanes38(0x46).avx2();
        Addps "addps" singles(0x58).commutes().takes(3);
        Addpd "addpd" lanes(0x58).commutes().takes(3);
        Mulps "mulps" singles(0x59).commutes().takes(3);
        Mulpd "mulpd" lanes(0x59).commutes().takes(3);
        Subps "subps" singles(0x5c).takes(3);
        Subpd "subpd" lanes(0x5c).takes(3);
        Minps "minps" singles(0x5d);
        Minpd "minpd" lanes(0x5d);
        Divps "divps" singles(0x5e).takes(13);
        Divpd "divpd" lanes(0x5e).takes(13);
        Maxps "maxps" singles(0x5f);
        Maxpd "maxpd" lanes(0x5f);
        Cmpps "cmpps" singles(0xc2).imm(Imm::Aux);
        Cmppd "cmppd" lanes(0xc2).imm(Imm::Aux);
        /// The first source has the indices.
        Permd "permd" lanes38(0x36).only(32).avx2().takes(3);
        Perm2i128 "perm2i128" lanes3a(0x46).only(32).avx2().takes(3);
        Inserti128 "inserti128" lanes3a(0x38).only(32).half_source().avx2();
        Insertps "insertps" lanes3a(0x21).only(16).register().never_folds();
        Pinsrb "pinsrb" lanes3a(0x20).only(16).floats(0b011).never_folds();
        Pinsrw "pinsrw" lanes(0xc4).imm(Imm::Aux).only(16).floats(0b011).never_folds();
        Pinsrd "pinsrd" lanes3a(0x22).only(16).floats(0b011).never_folds();
        Pinsrq "pinsrq" lanes3a(0x22).wide().only(16).floats(0b011).never_folds();
        /// In these two, the first source is the mask.
        MaskedLoad32 "pmaskmovd" lanes38(0x8c).memory().avx2();
        MaskedLoad64 "pmaskmovq" lanes38(0x8c).wide().memory().avx2();
    }
    LanesUnary {
        Pabsb "pabsb" lanes38(0x1c);
        Pabsw "pabsw" lanes38(0x1d);
        Pabsd "pabsd" lanes38(0x1e);
        Pshufd "pshufd" lanes(0x70).imm(Imm::Aux);
        Permq "permq" lanes3a(0x00).wide().only(32).avx2().takes(3);
        Extracti128 "extracti128" lanes3a(0x39).only(32).reversed().register().never_folds().halves(0b001).avx2();
        Pmovsxbw "pmovsxbw" lanes38(0x20).half_source();
        Pmovsxbd "pmovsxbd" lanes38(0x21).half_source();
        Pmovsxbq "pmovsxbq" lanes38(0x22).half_source();
        Pmovsxwd "pmovsxwd" lanes38(0x23).half_source();
        Pmovsxwq "pmovsxwq" lanes38(0x24).half_source();
        Pmovsxdq "pmovsxdq" lanes38(0x25).half_source();
        Pmovzxbw "pmovzxbw" lanes38(0x30).half_source();
        Pmovzxbd "pmovzxbd" lanes38(0x31).half_source();
        Pmovzxbq "pmovzxbq" lanes38(0x32).half_source();
        Pmovzxwd "pmovzxwd" lanes38(0x33).half_source();
        Pmovzxwq "pmovzxwq" lanes38(0x34).half_source();
        Pmovzxdq "pmovzxdq" lanes38(0x35).half_source();
        Pbroadcastb "pbroadcastb" lanes38(0x78).half_source().avx2();
        Pbroadcastw "pbroadcastw" lanes38(0x79).half_source().avx2();
        Pbroadcastd "pbroadcastd" lanes38(0x58).half_source().avx2();
        Pbroadcastq "pbroadcastq" lanes38(0x59).half_source().avx2();
        Sqrtps "sqrtps" singles(0x51).takes(18);
        Sqrtpd "sqrtpd" lanes(0x51).takes(18);
        Roundps "roundps" lanes3a(0x08);
        Roundpd "roundpd" lanes3a(0x09);
        Cvtdq2ps "cvtdq2ps" singles(0x5b);
        Cvttps2dq "cvttps2dq" singles(0x5b).prefix(0xf3);
        Cvtdq2pd "cvtdq2pd" singles(0xe6).prefix(0xf3).half_source();
        Cvtps2pd "cvtps2pd" singles(0x5a).half_source();
        Cvtph2ps "cvtph2ps" lanes38(0x13).half_source().f16c();
        Cvtps2ph "cvtps2ph" lanes3a(0x1d).reversed().register().never_folds().halves(0b001).f16c();
        Cvttpd2dq "cvttpd2dq" lanes(0xe6).register().never_folds().halves(0b001);
        Cvtpd2ps "cvtpd2ps" lanes(0x5a).register().never_folds().halves(0b001);
        /// Sets every bit of a register.
        Ones "" pseudo();
    }
    LanesShift {
        PsllwImm "psllw" lanes(0x71).digit(6).imm(Imm::Aux).register().never_folds();
        PslldImm "pslld" lanes(0x72).digit(6).imm(Imm::Aux).register().never_folds();
        PsllqImm "psllq" lanes(0x73).digit(6).imm(Imm::Aux).register().never_folds();
        PsrlwImm "psrlw" lanes(0x71).digit(2).imm(Imm::Aux).register().never_folds();
        PsrldImm "psrld" lanes(0x72).digit(2).imm(Imm::Aux).register().never_folds();
        PsrlqImm "psrlq" lanes(0x73).digit(2).imm(Imm::Aux).register().never_folds();
        PsrawImm "psraw" lanes(0x71).digit(4).imm(Imm::Aux).register().never_folds();
        PsradImm "psrad" lanes(0x72).digit(4).imm(Imm::Aux).register().never_folds();
        /// Gives the same bits a register of another size, and is no code if that is the same one.
        View "" pseudo();
    }
    FromLanes {
        Pextrb "pextrb" lanes3a(0x14).only(16).reversed().register().never_folds().floats(0b100);
        Pextrw "pextrw" lanes(0xc5).imm(Imm::Aux).only(16).register().never_folds().floats(0b100);
        Pextrd "pextrd" lanes3a(0x16).only(16).reversed().register().never_folds().floats(0b100);
        Pextrq "pextrq" lanes3a(0x16).wide().only(16).reversed().register().never_folds().floats(0b100);
        Pmovmskb "pmovmskb" lanes(0xd7).register().never_folds().floats(0b100);
        Movmskps "movmskps" singles(0x50).register().never_folds().floats(0b100);
        Movmskpd "movmskpd" lanes(0x50).register().never_folds().floats(0b100);
    }
    // These have a third source, and so no index.
    Blend {
        Pblendvb "pblendvb" lanes38(0x10).without_vex().only(16).register().never_folds();
        BlendByAny "pblendvb" lanes3a(0x4c).imm(Imm::Register).register().never_folds().avx2();
    }
    FusedLanes {
        FmaddSingles "fmadd231ps" lanes38(0xb8).register().never_folds().fma();
        FmaddDoubles "fmadd231pd" lanes38(0xb8).wide().register().never_folds().fma();
    }
    MaskedStore {
        MaskedStore32 "pmaskmovd" lanes38(0x8e).reg_in(1).extra(3).stores().unindexed().avx2();
        MaskedStore64 "pmaskmovq" lanes38(0x8e).wide().reg_in(1).extra(3).stores().unindexed().avx2();
    }
    // The size is that of the index, whose lanes have 64 bits.
    Gather {
        Gather32 "pgatherqd" lanes38(0x91).extra_last(1).gathers().halves(0b011).avx2();
        Gather64 "pgatherqq" lanes38(0x91).wide().extra_last(1).gathers().avx2();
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
        Vzeroupper "vzeroupper" literal(&[0xc5, 0xf8, 0x77]);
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
