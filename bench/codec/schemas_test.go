//go:build unix

package codec

import (
	"slices"

	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/godwit/godwit/cmd/bench/internal/corpus"
	"github.com/godwit/godwit/cmd/bench/internal/gen/shoppb"
	"github.com/godwit/godwit/internal/demo"
)

var schemas = []struct {
	name     string
	messages func() []proto.Message
}{
	{"complex", complexRequests},
	{"list", func() []proto.Message { return asMessages(corpus.Pages()) }},
	{"traces", func() []proto.Message { return asMessages(corpus.Traces()) }},
	{"logs", logs},
	{"histograms", histograms},
	{"proto2", descriptors},
	{"struct", structs},
	{"deep", deepLists},
}

func asMessages[M proto.Message](typed []M) (messages []proto.Message) {
	for _, m := range typed {
		messages = append(messages, m)
	}
	return messages
}

func complexRequests() []proto.Message {
	return slices.Repeat([]proto.Message{demo.ComplexRequest()}, 1000)
}

// logs has a record for each span of the corpus.
func logs() (messages []proto.Message) {
	for _, batch := range corpus.Traces() {
		scope := new(logspb.ScopeLogs)
		for _, span := range batch.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans() {
			scope.LogRecords = append(scope.LogRecords, &logspb.LogRecord{
				TimeUnixNano:   span.GetStartTimeUnixNano(),
				SeverityNumber: logspb.SeverityNumber_SEVERITY_NUMBER_INFO,
				SeverityText:   "INFO",
				Body:           span.GetAttributes()[1].GetValue(),
				Attributes:     span.GetAttributes()[2:],
				TraceId:        span.GetTraceId(),
				SpanId:         span.GetSpanId(),
			})
		}
		messages = append(messages, scope)
	}
	return messages
}

// histograms are mostly packed varints.
func histograms() (messages []proto.Message) {
	for _, batch := range corpus.Traces() {
		histogram := new(metricspb.ExponentialHistogram)
		for _, span := range batch.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans() {
			buckets := new(metricspb.ExponentialHistogramDataPoint_Buckets)
			for _, random := range slices.Concat(span.GetTraceId(), span.GetSpanId()) {
				buckets.BucketCounts = append(buckets.BucketCounts, uint64(random)<<(random%8)>>4)
			}
			point := &metricspb.ExponentialHistogramDataPoint{TimeUnixNano: span.GetEndTimeUnixNano(), Positive: buckets}
			histogram.DataPoints = append(histogram.DataPoints, point)
		}
		messages = append(messages, histogram)
	}
	return messages
}

func descriptors() (messages []proto.Message) {
	for _, file := range []protoreflect.FileDescriptor{
		descriptorpb.File_google_protobuf_descriptor_proto,
		logspb.File_opentelemetry_proto_logs_v1_logs_proto,
		metricspb.File_opentelemetry_proto_metrics_v1_metrics_proto,
		new(shoppb.Page).ProtoReflect().Descriptor().ParentFile(),
		demo.ComplexRequest().ProtoReflect().Descriptor().ParentFile(),
	} {
		messages = append(messages, protodesc.ToFileDescriptorProto(file))
	}
	return messages
}

// structs are the list replies as JSON objects.
func structs() (messages []proto.Message) {
	for _, page := range corpus.Pages()[:8] {
		object := new(structpb.Struct)
		must(0, protojson.Unmarshal(must(protojson.Marshal(page)), object))
		messages = append(messages, object)
	}
	return messages
}

func deepLists() (messages []proto.Message) {
	for depth := 20; depth <= 400; depth += 20 {
		value := structpb.NewStringValue("leaf")
		for level := range depth {
			siblings := []*structpb.Value{structpb.NewNumberValue(float64(level)), value, structpb.NewBoolValue(true)}
			value = structpb.NewListValue(&structpb.ListValue{Values: siblings[:2+level%2]})
		}
		messages = append(messages, value)
	}
	return messages
}
