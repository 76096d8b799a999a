package main

// void c_outer(void);
// void c_calls_back(void);
// void c_allocates(void);
import "C"

import "time"

func init() {
	modes["call_c"] = callC
	modes["call_back"] = callBack
	modes["malloc"] = malloc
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
