package reference

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/stacks"
)

// RenderMarkdown returns the content of docs/reference.md.
func RenderMarkdown(options []Option) []byte {
	text := []byte("# Configuration reference\n\n<!-- Generated from the config types by `make generate`. -->\n\n" +
		"[Configuration](configuration.md) explains how these keys are read, and what causes a rotation.\n")
	for _, o := range options {
		text = fmt.Appendf(text, "\n## %s%s\n\n%s", stacks.Namespace, o.Field.Key, o.Doc)
		if o.Field.Type.Kind() == reflect.Map {
			text = fmt.Appendf(text, " At most %d.", o.Field.Limit())
		}
		if target := o.Field.Tag.Get("defaults"); target != "" {
			text = fmt.Appendf(text, " It takes the keys of `%s%s`, apart from `after` and `replaces`.\n",
				stacks.Namespace, target)
			continue
		}
		columns := []string{"Key", "Type", "Default", "Meaning"}
		if o.Children[0].Field.Change() != "" {
			columns = slices.Insert(columns, 3, "An edit")
		}
		separator := strings.Repeat("---|", len(columns))
		text = fmt.Appendf(text, "\n\n| %s |\n|%s\n", strings.Join(columns, " | "), separator)
		for _, child := range o.Children {
			text = child.appendRows(text, "", child.Field.Change())
		}
	}
	return text
}

func (o Option) appendRows(text []byte, prefix, change string) []byte {
	defaultValue := o.Field.Tag.Get("default")
	if defaultValue != "" {
		defaultValue = "`" + strings.ReplaceAll(defaultValue, ",", "`, `") + "`"
	} else if o.Field.IsRequired() {
		defaultValue = "required"
	}
	cells := []string{"`" + prefix + o.Field.Key + "`", o.formatType(o.Field.Type), defaultValue, change, o.Doc}
	if change == "" {
		cells = slices.Delete(cells, 3, 4)
	}
	text = fmt.Appendf(text, "| %s |\n", strings.Join(cells, " | "))
	elementSuffixes := map[reflect.Kind]string{reflect.Slice: "[]", reflect.Map: ".<name>"}
	prefix += o.Field.Key + elementSuffixes[o.Field.Type.Kind()] + "."
	for _, child := range o.Children {
		text = child.appendRows(text, prefix, change)
	}
	return text
}

func (o Option) formatType(t reflect.Type) string {
	switch t = getConfigType(t); {
	case t == specs.DurationType:
		return "duration"
	case t.Kind() == reflect.Bool:
		return "boolean"
	case t.Kind() == reflect.Int:
		low, high, _ := o.Field.Range()
		return fmt.Sprintf("%d to %d", low, high)
	case t.Kind() == reflect.Slice:
		return fmt.Sprintf("list (at most %d) of %s", o.Field.Limit(), o.formatType(t.Elem()))
	case t.Kind() == reflect.Map && t.Elem().Kind() != reflect.Interface:
		return fmt.Sprintf("map (at most %d) of %s", o.Field.Limit(), o.formatType(t.Elem()))
	case t.Kind() == reflect.Struct || t.Kind() == reflect.Map:
		return "object"
	case o.Field.Enum() != nil:
		return "`" + strings.Join(o.Field.Enum(), "`, `") + "`"
	}
	return "text"
}
