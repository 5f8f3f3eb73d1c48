// Package panics logs recovered panics without the data that they may carry.
package panics

import (
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
)

// Log logs a recovered value with the stack; call it in the deferred function. A value that the
// program chose may hold a payload, so only its type is logged.
func Log(log *slog.Logger, message string, recovered any) {
	cause := fmt.Sprintf("a value of type %T", recovered)
	if err, ok := recovered.(runtime.Error); ok {
		cause = err.Error()
	}
	log.Error(message, "panic", cause, "stack", string(debug.Stack()))
}
