; Blocks, phis and aggregates.

; The block that uses %next comes before the one that defines it, and the phis exchange their values.
define i32 @fibonacci(i32 %n) {
  br label %head
done:
  ret i32 %a
latch:
  %left = sub i32 %count, 1
  br label %head
head:                                             ; a comment with a colon: and a brace }
  %a = phi i32 [ 0, %0 ], [ %b, %latch ], [ %dead, %"never reached" ]
  %b = phi i32 [ 1, %0 ], [ %next, %latch ], [ undef, %"never reached" ]
  %count = phi i32 [ %n, %0 ], [ %left, %latch ], [ poison, %"never reached" ]
  %next = add i32 %a, %b
  %finished = icmp eq i32 %count, 0
  br i1 %finished, label %done, label %latch, !llvm.loop !0
"never reached":
  %dead = add i32 %dead, 1
  br label %head
}
; run: @fibonacci(0) == 0
; run: @fibonacci(10) == 55

define i8 @shared_target(i8) {
  switch i8 %0, label %2 [
    i8 -1, label %3
    i8 7, label %3
  ]
2:
  br label %3
3:
  %4 = phi i8 [ 10, %1 ], [ 10, %1 ], [ %0, %2 ]
  ret i8 %4
}
; run: @shared_target(-1) == 10
; run: @shared_target(7) == 10
; run: @shared_target(3) == 3

%nested = type { i8, [2 x { i16, i64 }], {} }

define internal fastcc %nested @choose(i1 %first, %nested %given) {
  %changed = insertvalue %nested %given, i64 40, 1, 1, 1
  %chosen = select i1 %first, %nested %changed, %nested { i8 1, [2 x { i16, i64 }] [{ i16, i64 } zeroinitializer, { i16, i64 } { i16 2, i64 3 }], {} {} }
  ret %nested %chosen
}

define i64 @aggregates(i1 %first) {
entry:
  %slot = alloca %nested
  %whole = call fastcc %nested @choose(i1 %first, %nested undef)
  br label %next
next:
  %passed = phi %nested [ %whole, %entry ]
  store %nested %passed, ptr %slot
  %field = getelementptr inbounds i8, ptr %slot, i64 32
  %direct = load i64, ptr %field
  %again = load %nested, ptr %slot
  %element = extractvalue %nested %again, 1, 1
  %short = extractvalue { i16, i64 } %element, 0
  %wide = zext i16 %short to i64
  %sum = add i64 %direct, %wide
  ret i64 %sum
}
; run: @aggregates(true) == 40
; run: @aggregates(false) == 5

define i32 @barriers(i32 %x) {
  %slot = alloca i32
  %same = call i32 asm sideeffect "", "=r,0,~{dirflag}"(i32 %x)
  call void asm "", "=*imr,0"(ptr elementtype(i32) %slot, i32 %same)
  call void asm sideeffect " ", "~{memory}"()
    #dbg_value(i32 %same, !0, !DIExpression(), !0)
  %stored = load i32, ptr %slot
  ret i32 %stored
}
; run: @barriers(12) == 12

define i32 @checked(i32 %x) {
  %bad = icmp slt i32 %x, 0
  br i1 %bad, label %stop, label %go
stop:
  call void @llvm.trap()
  unreachable
go:
  ret i32 %x
}
; run: @checked(1) == 1
; run: @checked(-1) traps

!0 = distinct !{!0}
