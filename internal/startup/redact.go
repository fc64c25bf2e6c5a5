package startup

import (
	"regexp"
	"slices"
	"strings"
)

const (
	secretPlaceholder = "[secret]"
	maxLineLength     = 300
)

var (
	fieldPattern = regexp.MustCompile(`\S+`)
	wordPattern  = regexp.MustCompile(`[\pL\pN]+`)
	// credentialPattern matches likely credentials that the script has fetched at run time.
	credentialPattern = regexp.MustCompile(
		`(?i)((?:passw(?:or)?d|secret|token|key|credential|authorization)\w*["']?\s*[=:]\s*|bearer\s+).+` +
			`|(://)[^/\s]+@|[\w+/=-]{32,}`)
)

// RedactLine replaces likely credentials in line with a placeholder, and truncates it to maxLineLength bytes. It also
// replaces each field that shares a word with secrets, since any part of a secret script may be the sensitive value.
func RedactLine(line string, secrets ...string) string {
	secretWords := wordPattern.FindAllString(strings.Join(secrets, " "), -1)
	isSecretWord := func(word string) bool { return slices.Contains(secretWords, word) }
	line = fieldPattern.ReplaceAllStringFunc(line, func(field string) string {
		if slices.ContainsFunc(wordPattern.FindAllString(field, -1), isSecretWord) {
			return secretPlaceholder
		}
		return field
	})
	line = credentialPattern.ReplaceAllString(line, "${1}${2}"+secretPlaceholder)
	return strings.ToValidUTF8(line[:min(len(line), maxLineLength)], "")
}
