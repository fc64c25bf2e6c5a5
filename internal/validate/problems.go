// Package validate collects input errors, each with the path of its field, so that a user sees them all at once.
package validate

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Problem is one validation failure of one field. Package components/validation exports it.
type Problem struct {
	Path    string
	Message string

	// redactedMessage is Message with the user's values replaced by [secret].
	redactedMessage string
}

// Error lists problems, one per line. Package components/validation exports it.
type Error struct {
	Problems []Problem
}

const maxReportedProblems = 100

func (e *Error) Error() string {
	var text strings.Builder
	for _, problem := range e.Problems[:min(len(e.Problems), maxReportedProblems)] {
		fmt.Fprintf(&text, "\n  - %s: %s", problem.Path, problem.Message)
	}
	if len(e.Problems) > maxReportedProblems {
		text.WriteString("\n  - and more")
	}
	return "invalid input:" + text.String()
}

// Problems collects problems. The zero value is ready to use.
type Problems []Problem

// Addf records a problem at path. Each of args counts as a user's value, which Redact hides, unless it is
// wrapped with Public.
func (p *Problems) Addf(path, format string, args ...any) {
	redactedArgs := slices.Clone(args)
	for i, arg := range args {
		if _, ok := arg.(publicValue); !ok {
			redactedArgs[i] = redactedValue{}
		}
	}
	p.Add(Problem{
		Path:            path,
		Message:         fmt.Sprintf(format, args...),
		redactedMessage: fmt.Sprintf(format, redactedArgs...),
	})
}

// Add records a problem, unless its path already has one: later problems are usually caused by the first.
func (p *Problems) Add(problem Problem) {
	hasSamePath := func(other Problem) bool { return other.Path == problem.Path }
	if len(*p) <= maxReportedProblems && !slices.ContainsFunc(*p, hasSamePath) {
		*p = append(*p, problem)
	}
}

// AddNested records the problems in err under prefix. Any other error becomes one problem at prefix.
func (p *Problems) AddNested(prefix string, err error) {
	switch nested, isValidationError := errors.AsType[*Error](err); {
	case isValidationError:
		for _, problem := range nested.Problems {
			problem.Path = JoinPath(prefix, problem.Path)
			p.Add(problem)
		}
	case err != nil:
		p.Add(Problem{
			Path:            prefix,
			Message:         err.Error(),
			redactedMessage: "[secret] is not valid here; see docs/reference.md",
		})
	}
}

// Redact removes the user's values from the messages of the problems whose path starts with prefix.
func (p Problems) Redact(prefix string) {
	for i, problem := range p {
		if strings.HasPrefix(problem.Path, prefix) {
			p[i].Message = problem.redactedMessage
		}
	}
}

// Err returns p as an *Error, or nil if it is empty.
func (p Problems) Err() error {
	if len(p) == 0 {
		return nil
	}
	return &Error{Problems: p}
}

// MarkPublic marks an argument of Addf that cannot be a secret, such as a limit or the name of an option.
func MarkPublic(value any) fmt.Formatter { return publicValue{value} }

type publicValue struct{ value any }

func (p publicValue) Format(state fmt.State, verb rune) {
	_, _ = fmt.Fprintf(state, fmt.FormatString(state, verb), p.value)
}

type redactedValue struct{}

func (redactedValue) Format(state fmt.State, _ rune) { _, _ = fmt.Fprint(state, "[secret]") }

// JoinPath appends a field to a path.
func JoinPath(path, field string) string {
	if path == "" || field == "" || field[0] == '[' {
		return path + field
	}
	return path + "." + field
}

// JoinIndex returns the path of element i of the list at path.
func JoinIndex(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }
