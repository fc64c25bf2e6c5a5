package journal

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/internal/kube"
)

// eventReasons are by outcome. Users select Events by them, so they must not change.
var eventReasons = map[Outcome]string{
	"": "HandoverBegan", OutcomeDrained: "PoolEmptied", OutcomeShrunk: "PoolShrank", OutcomeFailed: "HandoverStopped",
	OutcomeRolledBack: "HandoverWentBack",
}

// maxEventMessageLength is the API server's limit, in bytes.
const maxEventMessageLength = 1024

// EmitEvent reports summary in an Event about the journal. It ignores errors, since a lost Event must not fail a drain.
func EmitEvent(ctx context.Context, api kube.API, summary Summary) {
	now, message, eventType := metav1.Now(), summary.String(), corev1.EventTypeNormal
	if summary.Outcome == OutcomeFailed || summary.Outcome == OutcomeRolledBack || len(summary.Downtimes) > 0 {
		eventType = corev1.EventTypeWarning
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, _ = api.Put(ctx, kube.Events, &corev1.Event{
		Namespace: Namespace, Name: fmt.Sprintf("%s.%x", summary.Pool, now.UnixNano()),
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: Namespace, Name: Name},
		Type:           eventType, Reason: eventReasons[summary.Outcome],
		Message: strings.ToValidUTF8(message[:min(len(message), maxEventMessageLength)], ""),
		Source:  corev1.EventSource{Component: Name}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	})
}
