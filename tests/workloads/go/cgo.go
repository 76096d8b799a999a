package main

// void c_outer(void);
// void c_calls_back(void);
// void c_allocates(void);
// void c_leaks(int keeps);
import "C"

import (
	"os"
	"time"
)

func init() {
	modes["call_c"] = callC
	modes["call_back"] = callBack
	modes["malloc"] = malloc
	modes["leak"] = leak
}

//go:noinline
func callC() {
	C.c_outer()
}

//go:noinline
func callBack() {
	C.c_calls_back()
}

//go:noinline
func malloc() {
	C.c_allocates()
	time.Sleep(time.Millisecond)
}

// Each level of the recursion allocates, while the goroutine's stack grows and moves.
//
//go:noinline
func leakDeeper(depth int) byte {
	var padding [2000]byte
	padding[depth] = 1
	C.c_leaks(C.int(depth % 2))
	time.Sleep(5 * time.Millisecond)
	if depth > 1 {
		padding[0] = leakDeeper(depth - 1)
	}
	return padding[depth/2]
}

func leak() {
	os.Stdout.WriteString("ready\n")
	os.Stdin.Read(make([]byte, 1))
	done := make(chan byte)
	go func() { done <- leakDeeper(20) }()
	<-done
}

var sum int

//go:noinline
func goLeaf() {
	for i := 0; i < 1000000; i++ {
		sum += i
	}
}

//export calledBack
func calledBack() {
	goLeaf()
	C.c_outer()
}
