package startup

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLogParsesSerialPortOutput(t *testing.T) {
	const (
		start   = "Starting startup scripts (version 20250116.00).\r\nFound startup-script in metadata.\r\n"
		finish  = "Finished running startup scripts.\r\n"
		failure = `Script "startup-script" failed with error: exit status 3` + "\r\n"
	)
	type result struct {
		finished           bool
		failure, lastLines string
	}
	for _, test := range []struct {
		name, output string
		expected     result
	}{
		{"still running", start + "startup-script: one\n", result{lastLines: "one"}},
		{"success", start + "startup-script exit status 0\n" + finish, result{finished: true}},
		{
			"failure",
			start + "[ 9.1] google_metadata_script_runner[7]: startup-script: no disk\r\n" + failure + finish,
			result{finished: true, failure: "exit status 3", lastLines: "no disk"},
		},
		{
			"older guest agent",
			start + "startup-script-url exit status 1\n" + finish,
			result{finished: true, failure: "exit status 1"},
		},
		{
			"newer guest agent",
			`Metadata key("startup-script"), command("/bin/bash"): no disk` + "\n" +
				`Script "startup-script" failed with error: signal: killed` + "\n" + finish,
			result{finished: true, failure: "signal: killed", lastLines: "no disk"},
		},
		{
			"script prints a runner message",
			start + "startup-script: " + finish,
			result{lastLines: "Finished running startup scripts."},
		},
		{
			"reset after a failure",
			start + "startup-script: old\n" + failure + finish + start + finish,
			result{finished: true},
		},
		{"shell trace", start + "startup-script: + login hunter2\nstartup-script: ok\n", result{lastLines: "ok"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			var log Log
			for _, character := range test.output {
				log.AppendOutput(string(character))
			}
			assert.Equal(t, test.expected, result{log.Finished, log.Failure, strings.Join(log.LastLines(), "|")})
		})
	}
}

func TestRedactLineRemovesSecrets(t *testing.T) {
	for _, test := range []struct{ name, line, expected string }{
		{"word of a secret", "cannot log in with pa$5w0rd, giving up", "cannot log in with [secret] giving up"},
		{"password variable", "DB_PASSWORD=fetched later", "DB_PASSWORD=[secret]"},
		{"authorization header", "Authorization: Bearer abc", "Authorization: [secret]"},
		{"URL user info", "fatal: postgres://me:fetched@db/app", "fatal: postgres://[secret]db/app"},
		{"long token", "got " + strings.Repeat("QUJD", 9) + " now", "got [secret] now"},
	} {
		t.Run(test.name, func(t *testing.T) {
			assert.Equal(t, test.expected, RedactLine(test.line, "mysql -p 'pa$5w0rd'"))
		})
	}
}
