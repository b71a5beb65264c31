package configfile

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/shaper/shaper/internal/human"
	"github.com/shaper/shaper/queue"
)

// In queue's types zero means "not set", so a written zero would mean the opposite of what it says.
var errNotPositive = errors.New("must be above zero; leave the key out for its default")

// text returns a scalar as it was written, so that YAML's guesses at types (010
// as octal, 1.10 as a number) change nothing.
func (d *decoder) text(node *yaml.Node, path []string) (string, error) {
	switch {
	case node.Kind != yaml.ScalarNode:
		return "", d.fail(node, path, "expected a single value, found %s", describe(node))
	case node.Style&yaml.TaggedStyle != 0 && node.ShortTag() != "!!str":
		return "", d.fail(node, path, `tags are not supported; quote a value that starts with "!"`)
	case isNull(node):
		return "", d.fail(node, path, "has no value; give one or leave the key out")
	}
	return node.Value, nil
}

func (d *decoder) scalar(node *yaml.Node, v reflect.Value, path []string) error {
	text, err := d.text(node, path)
	if err != nil {
		return err
	}
	if strings.TrimSpace(text) == "" {
		return d.fail(node, path, "is empty; give a value or leave the key out")
	}
	if err := setScalar(v, text); err != nil {
		return d.fail(node, path, "%v", err)
	}
	// Nothing is reserved by default, so there a zero means what it says.
	if v.CanInt() && (v.Int() < 0 || v.Int() == 0 && path[len(path)-1] != "reserved") {
		return d.fail(node, path, "%v", errNotPositive)
	}
	return nil
}

var truths = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func setScalar(v reflect.Value, text string) (err error) {
	switch target := v.Addr().Interface().(type) {
	case *string:
		*target = text
	case *queue.Mode, *queue.Verdict, *queue.Reach:
		v.SetString(strings.ToLower(text))
	case *time.Duration:
		*target, err = human.ParseDuration(text)
	case *bool:
		var known bool
		if *target, known = truths[strings.ToLower(text)]; !known {
			return fmt.Errorf("%.40q is not true or false", text)
		}
	case *int:
		if *target, err = strconv.Atoi(strings.ReplaceAll(text, "_", "")); err != nil {
			return fmt.Errorf("%.40q is not a whole number such as 100 or 10_000", text)
		}
	case *float64:
		if *target, err = strconv.ParseFloat(text, 64); err != nil || math.IsNaN(*target) || math.IsInf(*target, 0) {
			return fmt.Errorf("%.40q is not a number such as 2 or 0.5", text)
		}
		if *target <= 0 {
			return errNotPositive
		}
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	default:
		panic("configfile: no reader for " + v.Type().String())
	}
	return err
}
