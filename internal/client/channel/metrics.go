package channel

import (
	"errors"
	"syscall"

	"google.golang.org/grpc/credentials"
	estats "google.golang.org/grpc/experimental/stats"

	"github.com/godwit/godwit/internal/stream"
)

// The metrics of gRFC A94, which grpc-go registers and stats/opentelemetry exports.
const (
	metricSucceeded      = "grpc.subchannel.connection_attempts_succeeded"
	metricFailed         = "grpc.subchannel.connection_attempts_failed"
	metricDisconnections = "grpc.subchannel.disconnections"
	metricOpen           = "grpc.subchannel.open_connections"
)

// record adds n to one of those metrics. Labels that have no value here are empty.
func (ch *Channel) record(name string, n int64, values map[string]string) {
	metric := estats.DescriptorForMetric(name)
	if metric == nil {
		return
	}
	var labels []string
	for _, names := range [][]string{metric.Labels, metric.OptionalLabels} {
		for _, label := range names {
			value := values[label]
			if label == "grpc.target" {
				value = ch.target
			}
			labels = append(labels, value)
		}
	}
	switch metric.Type {
	case estats.MetricTypeIntCount:
		(*estats.Int64CountHandle)(metric).Record(ch.metricsRecorder(), n, labels...)
	case estats.MetricTypeIntUpDownCount:
		(*estats.Int64UpDownCountHandle)(metric).Record(ch.metricsRecorder(), n, labels...)
	}
}

// recordConnection counts conn as open until the returned function is called.
func (ch *Channel) recordConnection(conn *ReadyConn) (retired func()) {
	values := map[string]string{}
	if info, ok := conn.Peer.AuthInfo.(interface {
		GetCommonAuthInfo() credentials.CommonAuthInfo
	}); ok {
		values["grpc.security_level"] = info.GetCommonAuthInfo().SecurityLevel.String()
	}
	ch.record(metricSucceeded, 1, values)
	ch.record(metricOpen, 1, values)
	return func() {
		values["grpc.disconnect_error"] = disconnectError(conn.Err())
		ch.record(metricDisconnections, 1, values)
		ch.record(metricOpen, -1, values)
	}
}

func disconnectError(err error) string {
	if goAway, ok := errors.AsType[*stream.GoAwayError](err); ok {
		return "GOAWAY " + goAway.Code.String()
	}
	errno, fromSocket := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil, errors.Is(err, ErrClosed), errors.Is(err, stream.ErrDrained):
		return "subchannel shutdown"
	case !fromSocket:
		return "unknown"
	case errno == syscall.ECONNRESET:
		return "connection reset"
	case errno == syscall.ETIMEDOUT:
		return "connection timed out"
	case errno == syscall.ECONNABORTED:
		return "connection aborted"
	}
	return "socket error"
}
