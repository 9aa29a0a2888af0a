package caller

import (
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// serverLoad returns the ORCA report in a call's trailers (gRFC A51), or nil. Its
// type is known only to programs that link a balancer which wants it.
func serverLoad(trailer metadata.MD) proto.Message {
	reports := trailer["endpoint-load-metrics-bin"]
	if len(reports) != 1 {
		return nil
	}
	reportType, err := protoregistry.GlobalTypes.FindMessageByName("xds.data.orca.v3.OrcaLoadReport")
	if err != nil {
		return nil
	}
	report := reportType.New().Interface()
	if proto.Unmarshal([]byte(reports[0]), report) != nil {
		return nil
	}
	return report
}
