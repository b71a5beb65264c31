package configfile

import (
	"encoding"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"

	"github.com/shaper/shaper/queue"
)

// extensionPrefix starts the top-level keys that exist only to hold anchors.
const extensionPrefix = "x-"

// decode sets v from node. Keys that a mapping leaves out keep the values that v has.
func (d *decoder) decode(node *yaml.Node, v reflect.Value, path []string) error {
	node, err := d.visit(node, path)
	switch {
	case err != nil:
		return err
	case isScalar(v.Type()):
		return d.scalar(node, v, path)
	case isNull(node) && (v.Kind() != reflect.Struct || inTenants(path)):
		return nil
	case v.Kind() == reflect.Slice:
		return d.list(node, v, path)
	}
	entries, err := d.entries(node, path, 0)
	if err != nil {
		return err
	}
	switch target := v.Addr().Interface().(type) {
	case *queue.Header:
		return d.header(entries, target, path)
	case *queue.Downstream:
		return d.downstream(entries, target, path)
	case *queue.Config:
		entries = slices.DeleteFunc(entries, func(e entry) bool { return strings.HasPrefix(e.key.Value, extensionPrefix) })
	}
	if v.Kind() == reflect.Map {
		return d.named(entries, v, path)
	}
	return d.fields(entries, v, path)
}

func inTenants(path []string) bool { return len(path) == 4 && path[2] == "tenants" }

func isScalar(t reflect.Type) bool {
	if kind := t.Kind(); kind != reflect.Struct {
		return kind != reflect.Map && kind != reflect.Slice
	}
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// fieldsOf yields a struct's fields by their keys, in the order declared.
func fieldsOf(v reflect.Value) iter.Seq2[string, reflect.Value] {
	return func(yield func(string, reflect.Value) bool) {
		for field, value := range v.Fields() {
			if key, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); !yield(key, value) {
				return
			}
		}
	}
}

func (d *decoder) fields(entries []entry, v reflect.Value, path []string, alsoKnown ...string) error {
	fields := maps.Collect(fieldsOf(v))
	for _, e := range entries {
		field, ok := fields[e.key.Value]
		if !ok {
			known := slices.Sorted(slices.Values(slices.AppendSeq(alsoKnown, maps.Keys(fields))))
			// In "Authorization:Bearer abc", with no space, YAML takes the value for part of the key.
			key, _, _ := strings.Cut(e.key.Value, ":")
			if _, ok := fields[key]; ok {
				return d.fail(e.key, append(path, key), "needs a space after its colon")
			}
			return d.fail(e.key, append(path, key), "unknown key; %s", suggest(key, known))
		}
		if err := d.decode(e.value, field, append(path, e.key.Value)); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) named(entries []entry, v reflect.Value, path []string) error {
	v.Set(reflect.MakeMapWithSize(v.Type(), len(entries)))
	for _, e := range entries {
		item := reflect.New(v.Type().Elem()).Elem()
		if err := d.decode(e.value, item, append(path, e.key.Value)); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(e.key.Value), item)
	}
	return nil
}

func (d *decoder) list(node *yaml.Node, v reflect.Value, path []string) error {
	if node.Kind != yaml.SequenceNode {
		return d.fail(node, path, `expected a list, with "- " before each item, found %s`, describe(node))
	}
	v.SetZero()
	for i, child := range node.Content {
		item := reflect.New(v.Type().Elem()).Elem()
		if err := d.decode(child, item, append(path, strconv.Itoa(i))); err != nil {
			return err
		}
		v.Set(reflect.Append(v, item))
	}
	return nil
}

// header lays entries over the fields that it already has, whatever their letter case.
func (d *decoder) header(entries []entry, header *queue.Header, path []string) error {
	fields, seen := queue.Header{}, map[string]bool{}
	for _, e := range entries {
		name := e.key.Value
		if !httpguts.ValidHeaderFieldName(name) {
			return d.fail(e.key, path, `holds a key that is not a header name; write "Name: value", with a space after the colon`)
		}
		value, err := d.visit(e.value, path)
		if err != nil {
			return err
		}
		if seen[strings.ToLower(name)] {
			return d.fail(e.key, append(path, name), "is given twice, in different letter case")
		}
		if fields[name], err = d.text(value, append(path, name)); err != nil {
			return err
		}
		seen[strings.ToLower(name)] = true
	}
	for name, value := range *header {
		if !seen[strings.ToLower(name)] {
			fields[name] = value
		}
	}
	if len(fields) > 0 {
		*header = fields
	}
	return nil
}
