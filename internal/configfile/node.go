package configfile

import (
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/shaper/shaper/queue"
)

// Aliases and merges can make a small file stand for a huge or endless one, so
// every visit to a node is charged its text and an overhead.
const (
	maxExpanded   = 8 * MaxSize
	nodeOverhead  = 16
	maxMergeDepth = 16
)

// A decoder turns the nodes of one file into queue's types.
type decoder struct {
	file string
	root *yaml.Node
	// budget is what is left of maxExpanded.
	budget int
}

// An entry is one key of a mapping with its value.
type entry struct{ key, value *yaml.Node }

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func target(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// visit charges for a node and follows it if it is an alias.
func (d *decoder) visit(node *yaml.Node, path []string) (*yaml.Node, error) {
	if d.budget -= nodeOverhead + len(target(node).Value); d.budget < 0 {
		return nil, d.fail(node, path, "with its aliases written out, the file is larger than the limit of %v", queue.Size(maxExpanded))
	}
	return target(node), nil
}

// entries lists a mapping's own keys and then those that it merges in with "<<".
func (d *decoder) entries(mapping *yaml.Node, path []string, depth int) ([]entry, error) {
	if mapping.Kind != yaml.MappingNode {
		return nil, d.fail(mapping, path, "expected keys with values, found %s", describe(mapping))
	}
	if depth > maxMergeDepth {
		return nil, d.fail(mapping, path, "merges include themselves or go more than %d deep", maxMergeDepth)
	}
	var (
		entries []entry
		merges  []*yaml.Node
		lines   = map[string]int{}
	)
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, err := d.visit(pair[0], path)
		switch {
		case err != nil:
			return nil, err
		case key.Kind != yaml.ScalarNode:
			return nil, d.fail(key, path, "expected a name as key, found %s", describe(key))
		case key.ShortTag() == "!!merge" && target(pair[1]).Kind == yaml.SequenceNode:
			merges = append(merges, target(pair[1]).Content...)
		case key.ShortTag() == "!!merge":
			merges = append(merges, pair[1])
		case lines[key.Value] != 0:
			return nil, d.fail(pair[0], append(path, key.Value), "is given twice, first on line %d", lines[key.Value])
		default:
			lines[key.Value] = key.Line
			entries = append(entries, entry{key, pair[1]})
		}
	}
	for _, merge := range merges {
		source, err := d.visit(merge, path)
		if err != nil {
			return nil, err
		}
		inherited, err := d.entries(source, path, depth+1)
		if err != nil {
			return nil, err
		}
		for _, e := range inherited {
			if lines[e.key.Value] == 0 {
				lines[e.key.Value] = e.key.Line
				entries = append(entries, e)
			}
		}
	}
	return entries, nil
}

// find follows path through a file that has been decoded. It returns the last
// key or item that it reached, and that one's value if it is the end of the path.
func (d *decoder) find(path []string) (at, value *yaml.Node) {
	at, value = d.root, d.root
	for _, step := range path {
		next, ok := d.child(value, step)
		if !ok {
			return at, nil
		}
		at, value = next.key, target(next.value)
	}
	return at, value
}

func (d *decoder) child(node *yaml.Node, step string) (entry, bool) {
	if node.Kind == yaml.SequenceNode {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(node.Content) {
			return entry{node.Content[i], node.Content[i]}, true
		}
	}
	for _, e := range d.children(node) {
		if e.key.Value == step {
			return e, true
		}
	}
	return entry{}, false
}

// children is entries for a node that decoding has passed, and so paid for.
func (d *decoder) children(node *yaml.Node) []entry {
	if node == nil || node.Kind != yaml.MappingNode {
		return nil
	}
	d.budget = maxExpanded
	entries, _ := d.entries(node, nil, 0)
	return entries
}

// describe names a node's kind and not its content, which may be a credential.
func describe(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.MappingNode:
		return "keys with values"
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(node):
		return "nothing"
	}
	return "a single value"
}
