// Goroutines serve two kinds of request in turn with the same code, under labels. It prints the work
// that each kind has done.
//
// Usage: workload SECONDS LABELS
package main

import (
	"context"
	"fmt"
	"math/rand"
	"os"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var (
	routes = []string{"/search", "/cart"}
	spans  = []string{"1010101010101010", "1111111111111111"}
	work   [2]int64
	sink   uint64
)

//go:noinline
func serve(rounds int64) {
	state := uint64(1)
	for i := int64(0); i < rounds; i++ {
		state = state*3 + 1
	}
	atomic.AddUint64(&sink, state)
}

//go:noinline
func unlabelled() {
	serve(200000)
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	count, _ := strconv.Atoi(os.Args[2])
	end := time.Now().Add(time.Duration(seconds * float64(time.Second)))
	common := []string{"pod", "mine", "long", strings.Repeat("x", 300)}
	for i := 4; i < count; i++ {
		common = append(common, fmt.Sprint("k", i), fmt.Sprint("v", i))
	}
	parent := pprof.WithLabels(context.Background(), pprof.Labels(common...))
	var group sync.WaitGroup
	for i := 0; i < 6; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			for time.Now().Before(end) {
				kind := rand.Intn(2)
				rounds := []int64{700000, 300000}[kind]
				labels := pprof.Labels("http.route", routes[kind], "span_id", spans[kind])
				pprof.Do(parent, labels, func(context.Context) { serve(rounds) })
				atomic.AddInt64(&work[kind], rounds)
				pprof.SetGoroutineLabels(context.Background())
				unlabelled()
			}
		}()
	}
	group.Wait()
	fmt.Printf("%s %d\n%s %d\n", routes[0], work[0], routes[1], work[1])
}
