/* A 32-bit x86 program that needs no 32-bit libc. */
__attribute__((noinline)) void spin(void) {
  for (volatile int count = 0; count < 100000000; count++) {}
}

void _start(void) {
  spin();
  __asm__ volatile("int $0x80" : : "a"(1), "b"(0));
}
