package reference

import (
	"encoding/json"
	"reflect"

	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/stacks"
)

type schema = map[string]any

// RenderSchema returns the JSON Schema of a stack file. On each pool or VM option, x-change is the effect of an edit.
func RenderSchema(options []Option) ([]byte, error) {
	keys := schema{}
	for _, o := range options {
		keys[stacks.Namespace+o.Field.Key] = o.buildSchema()
	}
	// A pool and poolDefaults share one schema. No option is required in it, since either may set the option.
	for _, o := range options {
		if target := o.Field.Tag.Get("defaults"); target != "" {
			makeOptional(keys[stacks.Namespace+target].(schema)["additionalProperties"].(schema))
			ref := "#/properties/config/properties/" + stacks.Namespace + target + "/additionalProperties"
			keys[stacks.Namespace+o.Field.Key] = schema{"description": o.Doc, "allOf": []schema{{"$ref": ref}}}
		}
	}
	text, err := json.MarshalIndent(schema{
		"$schema": "http://json-schema.org/draft-07/schema#", "title": "A Poolshift stack file", "type": "object",
		"definitions": schema{
			"text": schema{"type": []string{"string", "number", "boolean"}},
			// `pulumi config set --secret` writes this object instead of the value.
			"secret": schema{"type": "object", "required": []string{"secure"}, "maxProperties": 1},
		},
		"properties": schema{"config": schema{
			"type": "object", "properties": keys,
			// Other namespaces belong to the providers.
			"patternProperties": schema{"^([^p]|p[^o]|po[^o])": true}, "additionalProperties": false,
		}},
	}, "", " ")
	return append(text, '\n'), err
}

// makeOptional allows an option and its nested options to be omitted or null.
func makeOptional(object schema) {
	delete(object, "required")
	if kind, ok := object["type"]; ok {
		object["type"] = []any{kind, "null"}
	} else {
		object["anyOf"] = append(object["anyOf"].([]schema), schema{"type": "null"})
	}
	properties, _ := object["properties"].(schema)
	for _, child := range properties {
		makeOptional(child.(schema))
	}
}

func (o Option) buildSchema() schema {
	s := o.buildTypeSchema(o.Field.Type)
	s["description"] = o.Doc
	if change := o.Field.Change(); change != "" {
		s["x-change"] = change
	}
	if defaultValue, ok := o.Field.Default(); ok {
		if s["default"] = defaultValue.Interface(); getConfigType(o.Field.Type) == specs.DurationType {
			s["default"] = o.Field.Tag.Get("default")
		}
	}
	return s
}

func (o Option) buildTypeSchema(t reflect.Type) schema {
	switch t = getConfigType(t); {
	case t.Kind() == reflect.Slice:
		return schema{"type": "array", "items": o.buildTypeSchema(t.Elem()), "maxItems": o.Field.Limit()}
	case t.Kind() == reflect.Map && t.Elem().Kind() == reflect.Interface:
		return schema{"type": "object"}
	case t.Kind() == reflect.Map:
		return schema{
			"type": "object", "additionalProperties": o.buildTypeSchema(t.Elem()), "maxProperties": o.Field.Limit(),
		}
	case t.Kind() == reflect.Struct:
		properties, required := schema{}, []string{}
		for _, child := range o.Children {
			if properties[child.Field.Key] = child.buildSchema(); child.Field.IsRequired() {
				required = append(required, child.Field.Key)
			}
		}
		return schema{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
	}
	return schema{"anyOf": []schema{o.buildScalarSchema(t), {"$ref": "#/definitions/secret"}}}
}

func (o Option) buildScalarSchema(t reflect.Type) schema {
	switch {
	case t == specs.DurationType:
		return schema{"type": "string", "pattern": `^([0-9.]+ ?(ms|s|m|h) ?)+$`}
	case t.Kind() == reflect.Bool:
		return schema{"type": "boolean"}
	case t.Kind() == reflect.Int:
		low, high, _ := o.Field.Range()
		return schema{"type": "integer", "minimum": low, "maximum": high}
	case o.Field.Enum() != nil:
		return schema{"enum": o.Field.Enum()}
	}
	return schema{"$ref": "#/definitions/text"}
}
