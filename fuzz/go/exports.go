// The functions of the C interface. C may keep no pointer into Go's heap, so a result is described
// by a copy, and is judged as a value.

package strain

/*
#cgo CFLAGS: -I${SRCDIR}/../include -I${SRCDIR}/../../../include
#cgo LDFLAGS: -ldl
#include <stdbool.h>
#include <stdlib.h>
#include <strain/fuzz/c_adapter.h>
void strain_go_keep_error(char* text);
int strain_go_run(const char* library, bool has_gradients, int count, char** arguments);
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"runtime/cgo"
	"runtime/debug"
	"strings"
	"sync"
	"unsafe"
)

var dtypeNames = map[reflect.Kind]string{
	reflect.Float32: "f32", reflect.Float64: "f64", reflect.Int32: "i32", reflect.Int64: "i64",
	reflect.Uint8: "u8", reflect.Bool: "bool", reflect.Int8: "i8", reflect.Int16: "i16",
}

// What a handle holds.
type held struct {
	tensor    any
	described C.StrainTensor
	blocks    []unsafe.Pointer
}

func heldBy(handle C.StrainHandle) *held { return cgo.Handle(handle).Value().(*held) }

func hold(tensor any) C.StrainHandle { return C.StrainHandle(cgo.NewHandle(&held{tensor: tensor})) }

// The copy is in C's heap, and lasts as long as the handle.
func (h *held) copyOf(start unsafe.Pointer, bytes int) unsafe.Pointer {
	h.blocks = append(h.blocks, C.CBytes(unsafe.Slice((*byte)(start), bytes)))
	return h.blocks[len(h.blocks)-1]
}

func (h *held) place(dtype string, shape, strides []int) {
	both := make([]int64, 0, 2*len(shape)+1)
	for _, number := range append(append(shape[:len(shape):len(shape)], strides...), 0) {
		both = append(both, int64(number))
	}
	h.described.shape = (*C.int64_t)(h.copyOf(unsafe.Pointer(&both[0]), 8*len(both)))
	h.described.strides = (*C.int64_t)(unsafe.Add(unsafe.Pointer(h.described.shape), 8*len(shape)))
	h.described.rank = C.size_t(len(shape))
	h.described.dtype = (*C.char)(h.copyOf(unsafe.Pointer(&append([]byte(dtype), 0)[0]), len(dtype)+1))
}

func ints(start *C.int64_t, count C.size_t) []int {
	all := make([]int, count)
	for k, number := range unsafe.Slice(start, count) {
		all[k] = int(number)
	}
	return all
}

// A panic must not unwind into C.
func statusOf(work func() error) (status C.StrainStatus) {
	defer func() {
		if cause := recover(); cause != nil {
			C.strain_go_keep_error(C.CString(fmt.Sprintf("panic: %v\n%s", cause, debug.Stack())))
			status = C.STRAIN_INTERNAL
		}
	}()
	err := work()
	if err == nil {
		return C.STRAIN_OK
	}
	C.strain_go_keep_error(C.CString(err.Error()))
	if errors.Is(err, ErrUnsupported) {
		return C.STRAIN_UNSUPPORTED
	}
	return C.STRAIN_REFUSED
}

var (
	info     *C.StrainInfo
	infoOnce sync.Once
)

func makeInfo() {
	given := registered.info()
	all := append(given.Promises, Promise{Name: "has_views"})
	promises := (*C.StrainPromise)(C.calloc(C.size_t(len(all)), C.sizeof_StrainPromise))
	for k, each := range all {
		unsafe.Slice(promises, len(all))[k] = C.StrainPromise{name: C.CString(each.Name),
			value: C.double(each.Value), op: C.CString(each.Op), dtype: C.CString(each.DType)}
	}
	info = (*C.StrainInfo)(C.calloc(1, C.sizeof_StrainInfo))
	*info = C.StrainInfo{
		size: C.sizeof_StrainInfo, name: C.CString(given.Name), version: C.CString(given.Version),
		dtypes: C.CString(strings.Join(given.DTypes, " ")), ops: C.CString(strings.Join(given.Ops, " ")),
		promises: promises, promise_count: C.size_t(len(all)), max_rank: C.int32_t(given.MaxRank),
	}
}

// The worker needs the large stack of the main thread.
func init() { runtime.LockOSThread() }

func runWorker() int {
	library := os.Getenv("STRAIN_WORKER_LIBRARY")
	if library == "" {
		fmt.Fprintf(os.Stderr, "this is a fuzz target; run: strain fuzz --engine %s\n", os.Args[0])
		return 2
	}
	arguments := (**C.char)(C.calloc(C.size_t(len(os.Args)+1), C.size_t(unsafe.Sizeof(uintptr(0)))))
	for k, argument := range os.Args {
		unsafe.Slice(arguments, len(os.Args))[k] = C.CString(argument)
	}
	return int(C.strain_go_run(C.CString(library), C.bool(registered.grad != nil), C.int(len(os.Args)), arguments))
}

//export strainGoInfo
func strainGoInfo() *C.StrainInfo {
	infoOnce.Do(makeInfo)
	return info
}

//export strainGoWrap
func strainGoWrap(given *C.StrainTensor, requiresGrad C.int32_t, result *C.StrainHandle) C.StrainStatus {
	return statusOf(func() error {
		buffer := Buffer{C.GoString(given.dtype), ints(given.shape, given.rank), ints(given.strides, given.rank),
			int(given.offset), requiresGrad != 0, given.storage, uintptr(given.storage_bytes)}
		tensor, err := registered.wrap(buffer)
		if err == nil {
			*result = hold(tensor)
			heldBy(*result).described = *given
			heldBy(*result).place(buffer.DType, buffer.Shape, buffer.Strides)
		}
		return err
	})
}

//export strainGoApply
func strainGoApply(given *C.StrainCall, results *C.StrainHandle) C.StrainStatus {
	call := Call{Op: C.GoString(given.op), Attributes: map[string]Attribute{}, Compute: C.GoString(given.compute)}
	for _, each := range unsafe.Slice(given.attributes, given.attribute_count) {
		call.Attributes[C.GoString(each.key)] = Attribute{
			int64(each.integer), float64(each.real), C.GoString(each.word), ints(each.ints, each.int_count)}
	}
	for _, each := range unsafe.Slice(given.expected, given.expected_count) {
		call.Shapes = append(call.Shapes, ints(each.shape, each.rank))
	}
	var operands []any
	for _, handle := range unsafe.Slice(given.operands, given.operand_count) {
		operands = append(operands, heldBy(handle).tensor)
	}
	return statusOf(func() error {
		made, err := registered.apply(call, operands)
		for k := 0; err == nil && k < len(made); k++ {
			unsafe.Slice(results, given.result_capacity)[k] = hold(made[k])
		}
		return err
	})
}

//export strainGoDescribe
func strainGoDescribe(handle C.StrainHandle, result *C.StrainTensor) C.StrainStatus {
	return statusOf(func() error {
		h := heldBy(handle)
		if h.blocks == nil {
			shape, given := registered.read(h.tensor)
			strides, count := make([]int, len(shape)), 1
			for dim := len(shape) - 1; dim >= 0; dim-- {
				strides[dim], count = count, count*shape[dim]
			}
			elements := reflect.ValueOf(given)
			dtype, isKnown := dtypeNames[elements.Type().Elem().Kind()]
			if !isKnown || elements.Len() != count {
				return fmt.Errorf("for the shape %v, Read gives a %T of length %d", shape, given, elements.Len())
			}
			h.place(dtype, shape, strides)
			h.described.storage = h.copyOf(elements.UnsafePointer(), count*int(elements.Type().Elem().Size()))
		}
		*result = h.described
		return nil
	})
}

//export strainGoRelease
func strainGoRelease(handle C.StrainHandle) {
	for _, block := range heldBy(handle).blocks {
		C.free(block)
	}
	cgo.Handle(handle).Delete()
}

//export strainGoBackward
func strainGoBackward(root, cotangent C.StrainHandle, retainGraph C.int32_t) C.StrainStatus {
	tensors := []any{heldBy(root).tensor}
	if cotangent != 0 {
		tensors = append(tensors, heldBy(cotangent).tensor)
	}
	return statusOf(func() error { return registered.backward(tensors, retainGraph != 0) })
}

//export strainGoGrad
func strainGoGrad(leaf C.StrainHandle, result *C.StrainHandle) C.StrainStatus {
	return statusOf(func() error {
		if gradient, has := registered.grad(heldBy(leaf).tensor); has {
			*result = hold(gradient)
		}
		return nil
	})
}
