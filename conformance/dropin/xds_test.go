package dropin_test

import (
	"context"
	"fmt"
	"net"
	"testing"

	discoverypb "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/xds"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
)

// These resources route every call for "echo" to one backend.
const (
	listenerResource = `{
		"@type": "type.googleapis.com/envoy.config.listener.v3.Listener", "name": "echo",
		"apiListener": {"apiListener": {
			"@type": "type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
			"routeConfig": {"virtualHosts": [{"domains": ["*"], "routes": [{"match": {"prefix": "/"}, "route": {"cluster": "backends"}}]}]},
			"httpFilters": [{"name": "router", "typedConfig": {"@type": "type.googleapis.com/envoy.extensions.filters.http.router.v3.Router"}}]
		}}
	}`
	clusterResource = `{
		"@type": "type.googleapis.com/envoy.config.cluster.v3.Cluster", "name": "backends",
		"type": "EDS", "edsClusterConfig": {"edsConfig": {"ads": {}}}
	}`
	endpointsResource = `{
		"@type": "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment", "clusterName": "backends",
		"endpoints": [{
			"locality": {"zone": "here"}, "loadBalancingWeight": 1,
			"lbEndpoints": [{"endpoint": {"address": {"socketAddress": {"address": %q, "portValue": %s}}}}]
		}]
	}`
	bootstrap = `{"node": {"id": "test"}, "xds_servers": [{"server_uri": %q, "channel_creds": [{"type": "insecure"}]}]}`
)

// A controlPlane has one resource of each type, which never changes.
type controlPlane struct {
	discoverypb.UnimplementedAggregatedDiscoveryServiceServer
	resources map[string][]*anypb.Any
}

func (c controlPlane) StreamAggregatedResources(stream discoverypb.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		if request.GetResponseNonce() != "" { // It only acknowledges an answer.
			continue
		}
		kind := request.GetTypeUrl()
		if err := stream.Send(&discoverypb.DiscoveryResponse{TypeUrl: kind, VersionInfo: "1", Nonce: "1", Resources: c.resources[kind]}); err != nil {
			return err
		}
	}
}

func (r *run) startControlPlane(backend string) string {
	host, port, err := net.SplitHostPort(backend)
	r.must(err)
	plane := controlPlane{resources: map[string][]*anypb.Any{}}
	for _, text := range []string{listenerResource, clusterResource, fmt.Sprintf(endpointsResource, host, port)} {
		resource := new(anypb.Any)
		r.must(protojson.Unmarshal([]byte(text), resource))
		plane.resources[resource.GetTypeUrl()] = []*anypb.Any{resource}
	}
	s := grpc.NewServer()
	discoverypb.RegisterAggregatedDiscoveryServiceServer(s, plane)
	return r.start(s)
}

func TestXDSIsLeftToGRPCGo(t *testing.T) {
	const cause = "xDS"
	for name, dial := range map[string]func(context.Context, string, ...grpc.DialOption) (*grpc.ClientConn, error){
		"NewClientConn": func(_ context.Context, target string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
			return godwit.NewClientConn(target, options...)
		},
		"DialContext": godwit.DialContext,
	} {
		t.Run(name, func(t *testing.T) {
			// The backend and the control plane do run on Godwit's engine.
			r := newRun(t, form{serve: true})
			backend := grpc.NewServer()
			demo.Register(backend)
			resolver, err := xds.NewXDSResolverWithConfigForTesting(fmt.Appendf(nil, bootstrap, r.startControlPlane(r.start(backend))))
			r.must(err)

			warnings.take()
			conn, err := dial(r.ctx, "xds:///echo", plaintext, grpc.WithResolvers(resolver))
			r.must(err)
			defer conn.Close()
			_, err = godwit.ClientOf(conn)
			r.expectCause(err, cause)
			r.exerciseEcho(r.ctx, conn)
			r.expectNotes("unary OK hello", "stream OK 3")
			r.expectOneWarning(cause)
		})
	}
}
