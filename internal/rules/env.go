package rules

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/vm"
)

// An Answer is what rules may read: the response, and the method and path of the job.
type Answer struct {
	Method, Path string
	Status       int
	Header       http.Header
	Body         []byte
}

// env holds the names that an expression can use, besides the functions in [compile].
type env struct {
	Method     string              `expr:"method"`
	Path       string              `expr:"path"`
	Status     int                 `expr:"status"`
	RetryAfter float64             `expr:"retry_after"`
	Header     func(string) string `expr:"header"`
	Until      func(any) float64   `expr:"until"`
	// Expressions write these two as the variables body and json. See [lazily].
	Body func() string `expr:"$body"`
	JSON func() any    `expr:"$json"`
}

func newEnv(answer Answer) *env {
	var (
		document any
		parsed   bool
	)
	retryAfter, _ := RetryAfter(answer.Header)
	return &env{
		Method:     answer.Method,
		Path:       answer.Path,
		Status:     answer.Status,
		RetryAfter: retryAfter.Seconds(),
		Header:     func(name string) string { return strings.Join(answer.Header.Values(name), ", ") },
		Until:      func(instant any) float64 { return until(instant, answer.Header) },
		Body:       func() string { return string(answer.Body) },
		JSON: func() any {
			if !parsed {
				parsed = true
				_ = json.Unmarshal(answer.Body, &document) // anything but JSON reads as nil
			}
			return document
		},
	}
}

// lazily turns the variables body and json into calls, so that a body is copied
// or parsed only if evaluation gets that far.
type lazily struct{}

func (lazily) Visit(node *ast.Node) {
	if name, ok := (*node).(*ast.IdentifierNode); ok && (name.Value == "body" || name.Value == "json") {
		ast.Patch(node, &ast.CallNode{Callee: &ast.IdentifierNode{Value: "$" + name.Value}})
	}
}

func compile(source string, opts ...expr.Option) (*vm.Program, error) {
	return expr.Compile(source, append([]expr.Option{
		expr.Env(&env{}),
		expr.Patch(lazily{}),
		helper("seconds", seconds),
		helper("millis", func(value any) float64 { n, _ := number(value); return n / 1000 }),
		expr.Function("left", func(args ...any) (any, error) { return left(args[0].(string)) }, left),
	}, opts...)...)
}

func helper(name string, f func(any) float64) expr.Option {
	return expr.Function(name, func(args ...any) (any, error) { return f(args[0]), nil }, f)
}

// compileAmount compiles a wait or a cost, and refuses one that can never be a number.
func compileAmount(source string) (*vm.Program, error) {
	program, err := compile(source)
	if err != nil {
		return nil, err
	}
	if t := program.Node().Type(); t != nil {
		switch t.Kind() {
		case reflect.Bool, reflect.Slice, reflect.Map, reflect.Func, reflect.Struct:
			return nil, fmt.Errorf("expected a number, but got %v", t.Kind())
		}
	}
	return program, nil
}
