/* How soon the kernel runs a thread that has just woken. */
#pragma once

/* For a thread that passes a call on and sleeps again. A short time slice lets it go ahead of a
 * browser that is painting, and gives it no larger share of the processor. Threads and programs
 * that it starts do not inherit that. Linux before 6.12 ignores it. */
void slice_shorten(void);
