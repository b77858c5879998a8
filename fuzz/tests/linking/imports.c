// What `module.wir` imports or lets be replaced. It needs no headers, so that it compiles for any system.

int outside[2] = {0, 21};
int replaced = 100;
_Thread_local int their_count = 1000;

int twice(int x) { return 2 * x; }
int overridden(void) { return 2; }

#ifdef __APPLE__
int far_away(void) __asm__("_far \"away\"");
#else
int far_away(void) __asm__("far \"away\"");
#endif
// It follows the awkward names that `main.rs` defines.
int far_away(void) { return 15; }
