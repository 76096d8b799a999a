package main

// void c_outer(void);
// void c_calls_back(void);
import "C"

func init() {
	modes["call_c"] = callC
	modes["call_back"] = callBack
}

//go:noinline
func callC() {
	C.c_outer()
}

//go:noinline
func callBack() {
	C.c_calls_back()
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
