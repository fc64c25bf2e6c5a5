// Package validation holds the error that every constructor and Validate method returns for invalid input. Extract
// it with errors.AsType. If the invalid value is another resource's output, the program fails with this error instead.
package validation

import "github.com/poolshift/poolshift/internal/validate"

// Error lists every problem with an input. Its only field is Problems, a []Problem.
type Error = validate.Error

// Problem is one validation failure of one option. Its field Path holds the config keys of the option, such as
// "pools.web.taints[0].effect", and its field Message describes the failure.
type Problem = validate.Problem
