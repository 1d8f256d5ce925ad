// Does what its argument names. A test finds a line by the comment on it.
package main

import (
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
)

type Cart struct{ items int }
type BigCart struct{ items int }
type Basket struct{ Cart }

var sink int

//go:noinline
func (c *Cart) Add(n int) int { c.items += n; return c.items }

//go:noinline
func (c *BigCart) Add(n int) int { c.items += n; return c.items }

//go:noinline
func (c *Cart) Sort(depth int) int { return descend(depth) }

//go:noinline
func spin() {
	for i := 0; i < 1000000; i++ {
		sink += i
	}
}

func inner() { spin() } // inner calls

func middle() { inner() } // middle calls

//go:noinline
func outer() {
	middle() // outer calls
	sink++
}

var indirect = inner

//go:noinline
func descend(depth int) int {
	var pad [64]int
	pad[depth%64] = depth
	if depth == 0 {
		runtime.Gosched()
		return 0
	}
	return descend(depth-1) + pad[depth%64]
}

//go:noinline
func serve(ticket int) int {
	time.Sleep(5 * time.Millisecond)
	descend(100)
	return ticket
}

//go:noinline
func risky(n int) (result int) {
	defer func() {
		if recover() != nil {
			result = -1
		}
	}()
	return 100 / n
}

//go:noinline
func mark() { sink++ }

//go:noinline
func nap() { time.Sleep(320 * time.Millisecond) }

func inParallel(count int, work func(int)) {
	var all sync.WaitGroup
	for i := 1; i <= count; i++ {
		all.Add(1)
		go func(i int) { defer all.Done(); work(i) }(i)
	}
	all.Wait()
}

var sorter interface{ Sort(int) int } = &Basket{}

//go:noinline
func clock() {
	for i := 0; i < 1000000; i++ {
		time.Now()
	}
}

func main() {
	switch os.Args[1] {
	case "spin":
		for i := 0; i < 50; i++ {
			outer()
		}
	case "clock":
		clock()
	case "sleep":
		nap()
	case "serve":
		for round := 0; round < 2; round++ {
			inParallel(20, func(i int) { serve(i) })
			runtime.GC()
		}
	case "again":
		mark()
		syscall.Exec(os.Args[0], []string{os.Args[0], "serve"}, os.Environ())
	case "methods":
		new(Cart).Add(7)
		new(BigCart).Add(1)
		indirect()
	case "embedded":
		inParallel(10, func(int) { sorter.Sort(100) })
	case "recover":
		for i := 0; i < 10; i++ {
			risky(i % 2)
		}
	case "in-turn":
		for i := 0; i < 20; i++ {
			inParallel(1, func(int) { mark() })
		}
	case "signal":
		syscall.Kill(os.Getpid(), syscall.SIGURG)
		time.Sleep(20 * time.Millisecond)
	}
	os.Stdout.WriteString("done\n")
}
