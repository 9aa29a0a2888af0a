package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
)

// flushTimeout keeps an absent collector from holding up an exit.
const flushTimeout = 2 * time.Second

// startTracing exports spans over OTLP. The SDK reads the other OTEL_
// variables, such as the sampler's, by itself.
func startTracing(ctx context.Context, endpoint string, log *slog.Logger) (tracer trace.Tracer, stop func(), err error) {
	if !strings.Contains(endpoint, "://") {
		endpoint = "http://" + endpoint
	}
	// The exporter also reads the variable by itself, and takes only a URL.
	if name := variable("otel-exporter-otlp-endpoint"); os.Getenv(name) != "" {
		if err := os.Setenv(name, endpoint); err != nil {
			return nil, nil, fmt.Errorf("tracing: %w", err)
		}
	}
	// The SDK would write its complaints about other variables as plain text.
	otel.SetLogger(logr.FromSlogHandler(errorsOnly{log.Handler()}))
	// Tracing is on by default and many have no collector, so this must not nag.
	rarely := rate.Sometimes{Interval: time.Hour}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		rarely.Do(func() { log.Warn("cannot export traces; OTEL_SDK_DISABLED=true turns tracing off", "error", err) })
	}))
	exporter, err := otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL(endpoint))
	if err != nil {
		return nil, nil, fmt.Errorf("tracing: %w", err)
	}
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "godwit-broker")), resource.WithFromEnv())
	if err != nil {
		return nil, nil, fmt.Errorf("tracing: %w", err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service))
	return provider.Tracer("godwit-broker"), func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}, nil
}

// errorsOnly keeps the SDK's account of its own workings out of the log.
type errorsOnly struct{ slog.Handler }

func (errorsOnly) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelError }
