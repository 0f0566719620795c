// A small autograd, whose backward pass runs each edge of the graph on a goroutine.

package main

import "sync"

// Node is a tensor of f32 in row-major order, and the op that made it.
type Node struct {
	Shape        []int
	Values       []float32
	requiresGrad bool
	edges        []edge
	// Of a leaf, over all passes.
	gradient accumulator
}

// An edge gives the gradient of one operand, from that of the result.
type edge struct {
	operand *Node
	pull    func(gradient []float32) []float32
}

type accumulator struct {
	mutex sync.Mutex
	sum   []float32
}

func (a *accumulator) add(more []float32) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.sum == nil {
		a.sum = make([]float32, len(more))
	}
	for i, x := range more {
		a.sum[i] += x
	}
}

func each(count int, at func(i int) float32) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = at(i)
	}
	return values
}

func result(shape []int, values []float32, edges ...edge) *Node {
	node := &Node{Shape: shape, Values: values}
	for _, e := range edges {
		if e.operand.requiresGrad {
			node.edges, node.requiresGrad = append(node.edges, e), true
		}
	}
	return node
}

func product(a, b []float32) []float32 {
	return each(len(a), func(i int) float32 { return a[i] * b[i] })
}

// Add takes operands of one shape.
func Add(a, b *Node) *Node {
	same := func(gradient []float32) []float32 { return gradient }
	values := each(len(a.Values), func(i int) float32 { return a.Values[i] + b.Values[i] })
	return result(a.Shape, values, edge{a, same}, edge{b, same})
}

// Mul takes operands of one shape.
func Mul(a, b *Node) *Node {
	return result(a.Shape, product(a.Values, b.Values),
		edge{a, func(gradient []float32) []float32 { return product(gradient, b.Values) }},
		edge{b, func(gradient []float32) []float32 { return product(gradient, a.Values) }})
}

// Sum adds up all elements.
func Sum(a *Node) *Node {
	var total float32
	for _, x := range a.Values {
		total += x
	}
	return result(nil, []float32{total}, edge{a, func(gradient []float32) []float32 {
		return each(len(a.Values), func(int) float32 { return gradient[0] })
	}})
}

// What one pass knows of a node.
type visit struct {
	gradient accumulator
	arrivals sync.WaitGroup
}

func discover(node *Node, visits map[*Node]*visit) {
	visits[node] = &visit{}
	for _, e := range node.edges {
		if visits[e.operand] == nil {
			discover(e.operand, visits)
		}
		visits[e.operand].arrivals.Add(1)
	}
}

// Backward adds to the gradients of the leaves. Several passes may run at once.
func Backward(root *Node, cotangent []float32) {
	visits := map[*Node]*visit{}
	discover(root, visits)
	visits[root].gradient.add(cotangent)
	var all sync.WaitGroup
	start := func(after *visit, work func(gradient []float32)) {
		all.Add(1)
		go func() {
			after.arrivals.Wait()
			work(after.gradient.sum)
			all.Done()
		}()
	}
	for node, own := range visits {
		if len(node.edges) == 0 {
			start(own, node.gradient.add)
		}
		for _, e := range node.edges {
			pull, next := e.pull, visits[e.operand]
			start(own, func(gradient []float32) {
				next.gradient.add(pull(gradient))
				next.arrivals.Done()
			})
		}
	}
	all.Wait()
}
