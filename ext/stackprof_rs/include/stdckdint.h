/*
 * A Ruby built by a C23 compiler includes this header from its own, and older libclangs and GCCs lack it.
 * It is searched last, so a real one wins.
 */
#pragma once
#define ckd_add(result, a, b) __builtin_add_overflow((a), (b), (result))
#define ckd_sub(result, a, b) __builtin_sub_overflow((a), (b), (result))
#define ckd_mul(result, a, b) __builtin_mul_overflow((a), (b), (result))
