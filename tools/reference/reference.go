// Package reference generates the stack files' JSON Schema and the configuration reference from the config types
// and the comments on their fields. `make generate` writes them, and a test fails when they are stale.
package reference

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/stacks"
)

const modulePrefix = "github.com/poolshift/poolshift/"

// Option is a config key with its documentation and nested keys.
type Option struct {
	Field    specs.Field
	Doc      string
	Children []Option
}

// LoadOptions returns the top-level keys of the stack config. It reads their comments from the checkout at root.
func LoadOptions(root string) ([]Option, error) {
	l := optionLoader{root: root, docs: map[string]string{}, parsedPackages: map[string]bool{}}
	return l.loadOptions(reflect.TypeFor[stacks.Config]())
}

type optionLoader struct {
	root string
	// docs holds field comments by "package.Type.Field".
	docs           map[string]string
	parsedPackages map[string]bool
}

func (l optionLoader) loadOptions(t reflect.Type) ([]Option, error) {
	var options []Option
	for _, field := range specs.ListFields(t) {
		owner := t
		if len(field.Index) > 1 {
			owner = t.Field(field.Index[0]).Type
		}
		if err := l.readPackageComments(owner.PkgPath()); err != nil {
			return nil, err
		}
		o := Option{Field: field, Doc: l.docs[owner.String()+"."+field.Name]}
		if o.Doc == "" {
			return nil, fmt.Errorf("config field %s.%s has no doc comment", owner, field.Name)
		}
		if inner := getElementType(field.Type); inner.Kind() == reflect.Struct {
			var err error
			if o.Children, err = l.loadOptions(inner); err != nil {
				return nil, err
			}
		}
		options = append(options, o)
	}
	return options, nil
}

// getElementType returns the innermost element type of a pointer, slice or map type, and any other type unchanged.
func getElementType(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	return t
}

func (l optionLoader) readPackageComments(path string) error {
	if l.parsedPackages[path] {
		return nil
	}
	l.parsedPackages[path] = true
	names, err := filepath.Glob(filepath.Join(l.root, strings.TrimPrefix(path, modulePrefix), "*.go"))
	for _, name := range names {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok {
				l.readFieldComments(file.Name.Name+"."+spec.Name.Name, spec)
			}
		}
	}
	return err
}

func (l optionLoader) readFieldComments(typeName string, spec *ast.TypeSpec) {
	if structure, ok := spec.Type.(*ast.StructType); ok {
		for _, field := range structure.Fields.List {
			for _, name := range field.Names {
				l.docs[typeName+"."+name.Name] = strings.Join(strings.Fields(field.Doc.Text()), " ")
			}
		}
	}
}

// getConfigType returns the Go type of the config value that a field of type t is decoded from.
func getConfigType(t reflect.Type) reflect.Type {
	switch {
	case t == specs.StringInputType:
		return reflect.TypeFor[string]()
	case t == specs.ListInputType:
		return reflect.TypeFor[[]string]()
	case t == specs.MapInputType:
		return reflect.TypeFor[map[string]string]()
	case t.Kind() == reflect.Pointer:
		return t.Elem()
	}
	return t
}
