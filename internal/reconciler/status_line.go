package reconciler

import (
	"context"
	"fmt"
	"regexp"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/poolshift/poolshift/internal/drain"
	"github.com/poolshift/poolshift/internal/journal"
)

// statusWidth keeps a status to one line of a terminal.
const statusWidth = 100

// nameSuffix matches the hash and nonce that follow the key in a pool's name.
var nameSuffix = regexp.MustCompile(`-[0-9a-f]{6}-[0-9a-f]{6}$`)

// statusLine shows a drain's progress.
type statusLine struct {
	log       Logger
	pool      string
	startedAt time.Time

	mu      sync.Mutex
	shown   drain.Progress
	shownAt time.Time
}

func newStatusLine(log Logger, pool string) *statusLine {
	return &statusLine{log: log, pool: pool, startedAt: time.Now()}
}

// showProgress repeats an unchanged status only every ten seconds, because without a terminal each is a line of the
// log.
func (l *statusLine) showProgress(progress drain.Progress) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if progress == l.shown && time.Since(l.shownAt) < 10*time.Second {
		return
	}
	l.shown, l.shownAt = progress, time.Now()
	moved := ""
	if progress.TotalPods > 0 {
		moved = fmt.Sprintf("%d/%d pods, ", progress.MovedPods, progress.TotalPods)
	}
	key, elapsed := nameSuffix.ReplaceAllString(l.pool, ""), time.Since(l.startedAt).Round(time.Second)
	line := []rune(fmt.Sprintf("%s: %s%s; %s", key, moved, elapsed, progress.Status))
	if len(line) > statusWidth {
		line = append(line[:statusWidth-1], '…')
	}
	l.log.Statusf("%s", string(line))
}

// showWait shows what the drain is waiting for, and returns that.
func (l *statusLine) showWait(format string, args ...any) string {
	waitingFor := fmt.Sprintf(format, args...)
	l.showProgress(drain.Progress{Status: "waiting for " + waitingFor})
	return waitingFor
}

func (l *statusLine) showLeaseWait(holder string) {
	l.showWait("the run %s to finish moving pods", holder)
}

// showOutages reports a control plane outage, during which the current step prints nothing, until ctx ends.
func (l *statusLine) showOutages(ctx context.Context, lease *journal.Lease) {
	wait.UntilWithContext(ctx, func(context.Context) {
		if !lease.IsValid() && !lease.IsLost() {
			l.showWait("the control plane to respond")
		}
	}, time.Second)
}
