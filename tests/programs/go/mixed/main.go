// Go calls C, which calls Go, which grows its stack and calls C. Only `lose` leaks.
package main

/*
#include <stdlib.h>
void c_outer(void);
void c_inner(void);
void c_thread(void);
*/
import "C"

import (
	"os"
	"unsafe"
)

var kept []unsafe.Pointer

//go:noinline
func descend(depth int) int {
	var pad [64]int
	pad[depth%64] = depth
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + pad[depth%64]
}

//export callBack
func callBack() {
	descend(200)
	C.c_inner()
}

//go:noinline
func callOut() { C.c_outer() }

//go:noinline
func keep() { kept = append(kept, C.malloc(777)) }

//go:noinline
func lose() { C.malloc(4321) }

func main() {
	switch os.Args[1] {
	case "nest":
		done := make(chan bool)
		go func() { callOut(); done <- true }()
		<-done
	case "thread":
		C.c_thread()
	case "keep":
		for i := 0; i < 100; i++ {
			keep()
		}
	case "lose":
		for i := 0; i < 100; i++ {
			lose()
		}
	}
	os.Stdout.WriteString("done\n")
}
