// Strain's view of the autograd. Copy this file to start an adapter of your own.

package main

import (
	"errors"
	"fmt"
	"strain"
)

type adapter struct{}

func (adapter) Info() strain.Info {
	return strain.Info{Name: "gopher", Version: "1.0", DTypes: []string{"f32"}, Ops: []string{"add", "mul", "sum"},
		Promises: []strain.Promise{
			{Name: "calls_concurrently", Value: 1},
			{Name: "differentiates_concurrently", Value: 1},
			// It checks nothing, so it is given valid lines alone.
			{Name: "survives_invalid", Value: 0},
		}}
}

func (adapter) Wrap(buffer strain.Buffer) (*Node, error) {
	return &Node{Shape: buffer.Shape, Values: strain.Gather[float32](buffer), requiresGrad: buffer.RequiresGrad}, nil
}

// Whatever the engine lacks by design is unsupported, and is never made up for here.
func (adapter) Apply(call strain.Call, x []*Node) ([]*Node, error) {
	isPair := len(x) == 2 && fmt.Sprint(x[0].Shape) == fmt.Sprint(x[1].Shape)
	switch {
	case call.Op == "add" && isPair && call.Attributes["alpha"].Real == 1:
		return []*Node{Add(x[0], x[1])}, nil
	case call.Op == "mul" && isPair:
		return []*Node{Mul(x[0], x[1])}, nil
	case call.Op == "sum" && len(call.Shapes[0]) == 0:
		return []*Node{Sum(x[0])}, nil
	}
	return nil, fmt.Errorf("%w: broadcasting, numbers and dims", strain.ErrUnsupported)
}

func (adapter) Read(tensor *Node) ([]int, any) { return tensor.Shape, tensor.Values }

func (adapter) Backward(root *Node, cotangent **Node, _ bool) error {
	if !root.requiresGrad {
		return errors.New("the root does not require grad")
	}
	seed := []float32{1}
	if cotangent != nil {
		seed = (*cotangent).Values
	}
	Backward(root, seed)
	return nil
}

func (adapter) Grad(leaf *Node) (*Node, bool) {
	sum := leaf.gradient.sum
	return &Node{Shape: leaf.Shape, Values: append([]float32{}, sum...)}, sum != nil
}

func main() { strain.Run[*Node](adapter{}) }
