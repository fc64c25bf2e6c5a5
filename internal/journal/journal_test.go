package journal

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// releasedDocument has every field of format version 1, as released. Clusters hold such documents, so never edit it.
const releasedDocument = `{
  "version": 1,
  "handovers": {
    "web-1": {
      "pool": "web-1",
      "successor": "web-2",
      "why": "machineType changed",
      "began": "2026-03-01T10:00:00Z",
      "ended": "2026-03-01T10:05:00Z",
      "outcome": "went back",
      "seconds": 299.5,
      "pods": 7,
      "down": {"StatefulSet default/db": 12.5},
      "wentBack": ["StatefulSet default/db"],
      "rotation": true,
      "drain": {
        "disabled": true,
        "timeout": "1h0m0s",
        "force": true,
        "noSurge": true,
        "overlap": "50%",
        "startTimeout": "5m0s",
        "soak": "30s",
        "extraNodes": 0,
        "refuseDowntime": true
      },
      "autoscaling": {"enabled": true, "minNodeCount": 1, "maxNodeCount": 5},
      "sizes": {"europe-west1-b": 3},
      "left": {"Database default/orders": {"healthy": 2, "broken": 1, "apiVersion": "example.com/v1"}},
      "verdict": {
        "workload": "StatefulSet default/db",
        "pod": "db-0",
        "pool": "web-2",
        "reason": "CrashLoopBackOff",
        "harmed": true,
        "circumstances": "b57a80",
        "revision": "0123456789ab"
      },
      "fenced": ["jobs-1"],
      "closed": true
    },
    "web-2": {"pool": "web-2", "left": {"Deployment default/web": {"healthy": 0}}}
  },
  "past": [
    {"pool": "a", "outcome": "emptied"},
    {"pool": "b", "outcome": "failed"},
    {"pool": "c", "outcome": "going back"},
    {"pool": "d", "outcome": "went back"},
    {"pool": "e", "outcome": "shrank"},
    {"pool": "f", "outcome": "withdrawn"}
  ]
}`

func TestReleasedDocumentRoundTrips(t *testing.T) {
	var decoded Journal
	require.NoError(t, json.Unmarshal([]byte(releasedDocument), &decoded))
	encoded, err := json.Marshal(decoded)
	require.NoError(t, err)
	assert.JSONEq(t, releasedDocument, string(encoded))

	// A round trip alone would not detect a changed constant.
	var outcomes []Outcome
	for _, summary := range decoded.History {
		outcomes = append(outcomes, summary.Outcome)
	}
	assert.Equal(t, []Outcome{
		OutcomeDrained, OutcomeFailed, OutcomeRollingBack, OutcomeRolledBack, OutcomeShrunk, OutcomeCanceled,
	}, outcomes)
}
