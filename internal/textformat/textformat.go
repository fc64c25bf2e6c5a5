// Package textformat formats lists and counts for messages.
package textformat

import (
	"fmt"
	"strings"
)

// FormatList formats lines as an indented list that starts on a new line.
func FormatList(lines []string) string { return FormatTruncatedList(lines, len(lines)) }

// FormatTruncatedList is FormatList for at most maxLines lines, followed by the number omitted.
func FormatTruncatedList(lines []string, maxLines int) string {
	return "\n  - " + JoinTruncated(lines, maxLines, "\n  - ")
}

// JoinTruncated joins at most maxItems items, followed by the number omitted.
func JoinTruncated(items []string, maxItems int, separator string) string {
	text := strings.Join(items[:min(len(items), maxItems)], separator)
	if len(items) > maxItems {
		text += fmt.Sprintf(" and %d more", len(items)-maxItems)
	}
	return text
}

// FormatCount returns count followed by noun, which has a regular plural.
func FormatCount(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
