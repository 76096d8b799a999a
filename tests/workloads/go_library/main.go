// A library for go_host.c, which is built with -buildmode=c-shared or c-archive.
package main

// static void relay(void (*function)(void)) { function(); __asm__ volatile(""); }
import "C"

import "unsafe"

var sum int

//go:noinline
func work() {
	for i := 0; i < 1000000; i++ {
		sum += i
	}
}

// Score works, and then calls the C function next if there is one.
//
//export Score
func Score(next unsafe.Pointer) {
	work()
	if next != nil {
		C.relay((*[0]byte)(next))
	}
}

func main() {}
