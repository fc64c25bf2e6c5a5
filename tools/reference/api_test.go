package reference_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/stacks"
)

// optionVisitor receives an option and its path within its spec. It returns false to skip the nested options.
type optionVisitor func(path string, owner reflect.Type, field specs.Field) bool

// walkOptions calls visit for each option of t, recursively.
func walkOptions(prefix string, t reflect.Type, visit optionVisitor) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return
	}
	for _, field := range specs.ListFields(t) {
		owner := t
		if len(field.Index) > 1 {
			owner = t.Field(field.Index[0]).Type
		}
		if visit(prefix+field.Key, owner, field) {
			walkOptions(prefix+field.Key+".", field.Type, visit)
		}
	}
}

func walkSpecOptions(visit optionVisitor) {
	for _, key := range specs.ListFields(reflect.TypeFor[stacks.Config]()) {
		walkOptions("", key.Type, visit)
	}
}

// readDocsTable returns the code spans in each row of the table in docs/library.md whose header row is heading.
func readDocsTable(t *testing.T, heading string) (rows [][]string) {
	t.Helper()
	text, err := os.ReadFile("../../docs/library.md")
	require.NoError(t, err)
	_, table, found := strings.Cut(string(text), heading)
	require.True(t, found, heading)
	table, _, _ = strings.Cut(table, "\n\n")
	for line := range strings.Lines(table) {
		var row []string
		for _, span := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(line, -1) {
			row = append(row, span[1])
		}
		if row != nil {
			rows = append(rows, row)
		}
	}
	return rows
}

func toSortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

func TestDocsListWhichOptionsAcceptOutputs(t *testing.T) {
	inputTypes := map[reflect.Type]reflect.Type{
		reflect.TypeFor[string]():            specs.StringInputType,
		reflect.TypeFor[[]string]():          specs.ListInputType,
		reflect.TypeFor[map[string]string](): specs.MapInputType,
	}
	plainOptions := []string{"pools"} // pools is a field of gke.ClusterArgs, not of a spec.
	var inputs []string
	walkSpecOptions(func(optionPath string, owner reflect.Type, field specs.Field) bool {
		kind := field.Type.Kind()
		isFreeFormString := kind == reflect.String && field.Enum() == nil
		switch {
		case field.Input != nil:
			expected, ok := inputTypes[field.Type]
			if !ok {
				expected = reflect.TypeFor[pulumi.Output]()
			}
			assert.Equal(t, expected, field.Input.Type, optionPath)
			inputs = append(inputs, path.Base(owner.PkgPath())+"."+field.Input.Name)
			return false
		case kind == reflect.Slice || kind == reflect.Map || isFreeFormString:
			plainOptions = append(plainOptions, optionPath)
		}
		return true
	})
	assert.Equal(t, toSortedSet(plainOptions), toSortedSet(slices.Concat(readDocsTable(t, "| Options | Because |")...)),
		"a string, list or map option needs an input field, or a row in docs/library.md that explains why it has none")
	var documented []string
	for _, row := range readDocsTable(t, "| Package | Such fields |") {
		for _, field := range row[1:] {
			documented = append(documented, row[0]+"."+field)
		}
	}
	assert.Equal(t, toSortedSet(inputs), toSortedSet(documented))
}

// readEnumConstants returns the values of the exported constants in each block whose comment starts with
// "The values of". The keys are the options that the comment names, such as gke.Taint.Effect.
func readEnumConstants(t *testing.T) map[string][]string {
	t.Helper()
	files, err := filepath.Glob("../../components/*/*.go")
	require.NoError(t, err)
	values := map[string][]string{}
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		require.NoError(t, err)
		for _, declaration := range file.Decls {
			block, ok := declaration.(*ast.GenDecl)
			if !ok || block.Tok != token.CONST || !strings.HasPrefix(block.Doc.Text(), "The values of") {
				continue
			}
			for _, option := range regexp.MustCompile(`\w+\.\w+`).FindAllString(block.Doc.Text(), -1) {
				option = file.Name.Name + "." + option
				for _, spec := range block.Specs {
					// A constant of a named type is not assignable to a string field.
					if spec := spec.(*ast.ValueSpec); spec.Type == nil && spec.Names[0].IsExported() {
						value, err := strconv.Unquote(spec.Values[0].(*ast.BasicLit).Value)
						require.NoError(t, err)
						values[option] = append(values[option], value)
					}
				}
			}
		}
	}
	return values
}

func TestEveryEnumValueHasConstant(t *testing.T) {
	declared, listed := readEnumConstants(t), map[string][]string{}
	walkSpecOptions(func(_ string, owner reflect.Type, field specs.Field) bool {
		if field.Enum() != nil {
			listed[owner.String()+"."+field.Name] = toSortedSet(field.Enum())
		}
		return true
	})
	for option, values := range declared {
		declared[option] = toSortedSet(values)
	}
	require.NotEmpty(t, listed)
	assert.Equal(t, listed, declared)
}
