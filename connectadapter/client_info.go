package connectadapter

import (
	"connectrpc.com/connect/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/godwit/godwit/internal/client"
	"github.com/godwit/godwit/internal/protocol"
)

// planOf returns how conn sends a call with opts, or nil if conn is not Godwit's.
func planOf(conn grpc.ClientConnInterface, opts []grpc.CallOption) *client.Plan {
	stock, _ := conn.(*grpc.ClientConn)
	if own, ok := conn.(interface {
		GRPCConn() (*grpc.ClientConn, error)
	}); ok {
		stock, _ = own.GRPCConn() // Without it, a call is described once it has a response.
	}
	if stock == nil {
		return nil
	}
	engine := client.ClientOf(stock)
	if engine == nil {
		return nil
	}
	plan, err := engine.Plan(opts)
	if err != nil {
		return nil // Each call reports it.
	}
	return &plan
}

// describePlan fills in what is known before the call starts, which is when
// connect-go's interceptors first look.
func (c *clientCall) describePlan() {
	if c.plan != nil {
		c.describeRequest(c.plan)
		setClientInfo(c.info, &c.httpInfo)
	} else if _, isGRPC := c.conn.(*grpc.ClientConn); isGRPC {
		c.info.Protocol = connect.ProtocolNameGRPC
	}
}

func (c *clientCall) describeRequest(plan *client.Plan) {
	setIfChanged(&c.info.PeerAddr, plan.Authority)
	setIfChanged(&c.info.Protocol, protocolNames[plan.Protocol])
	setIfChanged(&c.info.Codec, plan.Codec)
	setIfChanged(&c.info.RequestEncoding, plan.Compression)
}

// setIfChanged leaves a field alone that is right already, since the call's other
// goroutine may be reading it.
func setIfChanged(field *string, value string) {
	if *field != value {
		*field = value
	}
}

// describeResponse fills in what comes with the response's head. server may be nil.
func (c *clientCall) describeResponse(report *client.Report, header metadata.MD, server *peer.Peer) {
	addMetadata(c.info.ResponseHeader(), header)
	if report.Request == nil {
		if c.plan == nil && server != nil && server.Addr != nil {
			c.info.PeerAddr = server.Addr.String()
		}
		return
	}
	c.describeRequest(&report.Plan) // A gRPC interceptor may have changed the plan.
	c.httpInfo.update(report)
	if c.plan == nil {
		setClientInfo(c.info, &c.httpInfo)
	}
	if report.Response == nil {
		return
	}
	c.info.ResponseEncoding = report.ReplyCompression
	// Metadata leaves out gRPC's own fields, and the whole of a head that has the
	// status in it. connect-go shows both.
	addMissingFields(c.info.ResponseHeader(), report.Response.Fields, func(name string) bool {
		return header == nil || protocol.Reserved(name)
	})
}

func (c *clientCall) describeTrailer(report *client.Report, trailer metadata.MD) {
	addMetadata(c.info.ResponseTrailer(), trailer)
	addMissingFields(c.info.ResponseTrailer(), report.Trailers, protocol.Reserved)
	c.info.ResponseTrailer().Delete("Content-Type") // A head that has the status in it counts as trailers too.
}
