// Package strain presents a tensor engine in Go to Strain, through its C interface. A program whose
// main calls Run is a fuzz target. docs/go.md is the manual.
package strain

import (
	"errors"
	"os"
	"unsafe"
)

// Engine is what Strain needs from an engine whose tensors are of type T. An error is a refusal,
// unless it wraps ErrUnsupported. A panic is a finding.
type Engine[T any] interface {
	Info() Info
	// Wrap makes a tensor of the buffer's elements. Its memory outlives the tensor.
	Wrap(buffer Buffer) (T, error)
	// Apply runs one line, and gives its results.
	Apply(call Call, operands []T) ([]T, error)
	// Read gives a tensor's shape, and its elements in row-major order as a slice of an Element.
	Read(tensor T) (shape []int, elements any)
}

// Differentiable is what an Engine with gradients also has.
type Differentiable[T any] interface {
	// Backward has a nil cotangent for a root of one element.
	Backward(root T, cotangent *T, retainGraph bool) error
	// Grad gives a copy of the gradient that has accumulated in the leaf, if it has one.
	Grad(leaf T) (T, bool)
}

// ErrUnsupported says that the engine lacks an option or a layout by design.
var ErrUnsupported = errors.New("the engine lacks this")

// Element is f32, f64, i32, i64, u8, bool, i8 or i16.
type Element interface {
	float32 | float64 | int32 | int64 | uint8 | bool | int8 | int16
}

// Info says what the engine has. Strain passes no other dtype and no other op.
type Info struct {
	Name, Version string
	DTypes, Ops   []string
	// MaxRank is 16 if it is zero.
	MaxRank  int
	Promises []Promise
}

// Promise is one of those in docs/oracle.md. Yes is 1, and no is 0. An empty Op or DType is all.
type Promise struct {
	Name      string
	Value     float64
	Op, DType string
}

// Buffer is memory of Strain's. Element i is Offset + sum(i[d] * Strides[d]) elements into it.
type Buffer struct {
	DType          string
	Shape, Strides []int
	Offset         int
	RequiresGrad   bool
	storage        unsafe.Pointer
	bytes          uintptr
}

// Storage gives the buffer's memory, without a copy.
func Storage[E Element](buffer Buffer) []E {
	var element E
	return unsafe.Slice((*E)(buffer.storage), buffer.bytes/unsafe.Sizeof(element))
}

// Gather copies the buffer's elements in row-major order, for an engine that has no strides.
func Gather[E Element](buffer Buffer) []E {
	count := 1
	for _, size := range buffer.Shape {
		count *= size
	}
	storage, elements := Storage[E](buffer), make([]E, count)
	for index := range elements {
		at, rest := buffer.Offset, index
		for dim := len(buffer.Shape) - 1; dim >= 0; dim-- {
			at += rest % buffer.Shape[dim] * buffer.Strides[dim]
			rest /= buffer.Shape[dim]
		}
		elements[index] = storage[at]
	}
	return elements
}

// Call is one line of a program.
type Call struct {
	Op string
	// Attributes has those that the line gives, and the defaults of the others.
	Attributes map[string]Attribute
	// Compute is the dtype to which PyTorch's rules convert the operands.
	Compute string
	// Shapes has that of each result, and is empty if the line is not valid.
	Shapes [][]int
}

// Attribute is the value of one key. A flag or an integer is in both Integer and Real.
type Attribute struct {
	Integer int64
	Real    float64
	Word    string
	Ints    []int
}

// Run serves Strain with the engine, and ends the process. It is a program and not a library because
// the race detector does not start in a library.
func Run[T any](engine Engine[T]) {
	typed := func(tensors []any) []T {
		all := make([]T, len(tensors))
		for k, tensor := range tensors {
			all[k] = tensor.(T)
		}
		return all
	}
	registered = untyped{
		info: engine.Info,
		wrap: func(buffer Buffer) (any, error) { return engine.Wrap(buffer) },
		read: func(tensor any) ([]int, any) { return engine.Read(tensor.(T)) },
		apply: func(call Call, operands []any) ([]any, error) {
			made, err := engine.Apply(call, typed(operands))
			results := make([]any, len(made))
			for k, tensor := range made {
				results[k] = tensor
			}
			return results, err
		},
	}
	if own, has := engine.(Differentiable[T]); has {
		registered.grad = func(leaf any) (any, bool) { return own.Grad(leaf.(T)) }
		registered.backward = func(tensors []any, retainGraph bool) error {
			all := typed(tensors)
			if len(all) == 1 {
				return own.Backward(all[0], nil, retainGraph)
			}
			return own.Backward(all[0], &all[1], retainGraph)
		}
	}
	os.Exit(runWorker())
}

// An exported function cannot be generic.
type untyped struct {
	info     func() Info
	wrap     func(Buffer) (any, error)
	apply    func(Call, []any) ([]any, error)
	read     func(any) ([]int, any)
	backward func(rootAndCotangent []any, retainGraph bool) error
	grad     func(any) (any, bool)
}

var registered untyped
