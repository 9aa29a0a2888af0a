package client

import (
	"sync"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// loadReportType is that of ORCA's reports (gRFC A51). It is nil unless the program
// links a balancer that wants them.
var loadReportType = sync.OnceValue(func() protoreflect.MessageType {
	reportType, _ := protoregistry.GlobalTypes.FindMessageByName("xds.data.orca.v3.OrcaLoadReport")
	return reportType
})

// serverLoad returns the report in a call's trailers. As in grpc-go, a call that has
// none gives a nil pointer of that type.
func serverLoad(trailer metadata.MD) proto.Message {
	reportType := loadReportType()
	if reportType == nil {
		return nil
	}
	if reports := trailer["endpoint-load-metrics-bin"]; len(reports) == 1 {
		report := reportType.New().Interface()
		if proto.Unmarshal([]byte(reports[0]), report) == nil {
			return report
		}
	}
	return reportType.Zero().Interface()
}
