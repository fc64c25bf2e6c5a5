// Package gkepolicy holds the decisions of components/gke as functions of plain values: which edits of a cluster are
// rejected, which version and size a new pool gets, and which drains are due.
//
// It imports no Pulumi package and writes nothing. A function that needs a lookup only for some inputs takes that
// lookup as a parameter, so that an update with no changes makes no API call.
package gkepolicy
