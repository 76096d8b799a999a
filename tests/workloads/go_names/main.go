// Prints what the Go runtime says of its own code, with a line for each address: the distance from
// the start of main.main, whether the chain of inlined calls is whole, and name, file and line of
// each frame from the innermost.
package main

import (
	"encoding/json"
	"fmt"
	"math/rand"
	"reflect"
	"regexp"
	"runtime"
	"sort"
	"strings"
	"sync"
	"text/template"
)

var (
	origin uintptr
	seen   = map[uintptr]bool{}
)

// Prints each call on the stack. The runtime gives an inlined function's caller an entry of its own.
//
//go:noinline
func record() {
	callers := make([]uintptr, 200)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	var address uintptr
	chain := ""
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if chain == "" {
			address = frame.PC
		}
		chain += fmt.Sprintf("\t%s\t%s\t%d", frame.Function, frame.File, frame.Line)
		if frame.Func == nil {
			continue
		}
		if !seen[address] {
			fmt.Printf("%d\ttrue%s\n", int64(address-origin), chain)
		}
		seen[address], chain = true, ""
	}
}

type probe struct{}

func (probe) MarshalJSON() ([]byte, error) { second(); return []byte("1"), nil }
func (probe) String() string               { first(); return "" }

func third()  { record() }
func second() { third() }
func first()  { second() }

//go:noinline
func apply[T any](value T) T {
	first()
	return value
}

func main() {
	origin = reflect.ValueOf(main).Pointer()
	apply("text")
	json.Marshal(map[string][]interface{}{"key": {probe{}}})
	sort.Slice(rand.Perm(100), func(i, j int) bool { third(); return i < j })
	regexp.MustCompile("a").ReplaceAllStringFunc("a", func(s string) string { first(); return s })
	strings.TrimFunc("a", func(rune) bool { second(); return false })
	new(sync.Once).Do(first)
	template.Must(template.New("").Parse("{{range .}}{{.}}{{end}}")).Execute(
		new(strings.Builder), []probe{{}})

	start := reflect.ValueOf(runtime.GC).Pointer()
	random := rand.New(rand.NewSource(4))
	for i := 0; i < 10000; i++ {
		address := start + uintptr(random.Int63n(int64(origin-start)))
		function := runtime.FuncForPC(address)
		if file, line := function.FileLine(address); line > 0 {
			fmt.Printf("%d\tfalse\t%s\t%s\t%d\n", int64(address-origin), function.Name(), file, line)
		}
	}
}
