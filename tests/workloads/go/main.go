// Usage: workload MODE SECONDS [PROFILE]. With PROFILE it also runs Go's own profiler.
package main

import (
	"encoding/json"
	"os"
	"runtime/pprof"
	"sort"
	"strconv"
	"syscall"
	"time"
)

var modes = map[string]func(){
	"mixed": mixed, "allocate": allocate, "grow": grow, "clock": clock, "spawn": spawn,
}

var kept [][]byte

// Large allocations are made on the system stack.
//
//go:noinline
func allocate() {
	for i := 0; i < 200; i++ {
		kept = append(kept[:0], make([]byte, 40000))
	}
}

//go:noinline
func descend(depth int) int {
	var padding [64]int
	if depth == 0 {
		return 0
	}
	padding[depth%64] = descend(depth - 1)
	return padding[depth%64] + padding[0]
}

// Each new goroutine outgrows its stack several times.
//
//go:noinline
func grow() {
	done := make(chan int)
	go func() { done <- descend(200) }()
	<-done
}

//go:noinline
func clock() {
	for i := 0; i < 10000; i++ {
		time.Now()
	}
}

// The child fails at once, so most of the time goes into making it.
//
//go:noinline
func spawn() {
	for i := 0; i < 1500; i++ {
		syscall.ForkExec("/", nil, nil)
	}
}

//go:noinline
func mixed() {
	words := map[string]int{}
	for i := 0; i < 2000; i++ {
		words[strconv.Itoa(i*i%5003)]++
	}
	text, _ := json.Marshal(words)
	sort.Slice(text, func(i, j int) bool { return text[i] < text[j] })
	grow()
}

// On a busy machine, the CPU time lags behind the clock.
func used() (seconds float64) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		syscall.Getrusage(who, &usage)
		seconds += float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
	}
	return seconds
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[2], 64)
	if len(os.Args) > 3 {
		file, _ := os.Create(os.Args[3])
		if pprof.StartCPUProfile(file) == nil {
			defer pprof.StopCPUProfile()
		}
	}
	for start := time.Now(); time.Since(start).Seconds() < seconds || used() < seconds*0.9; {
		modes[os.Args[1]]()
	}
}
